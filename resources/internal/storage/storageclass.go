package storage

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// StorageClasses defines StorageClass.
func StorageClasses() *define.Erased { //nolint:revive // named for its kind, as the others are
	type T = *storagev1.StorageClass
	name := define.NameColumn[T]()
	name.Cell = func(c T, _ time.Time) any {
		if IsDefaultClass(c) {
			return c.Name + " (default)"
		}
		return c.Name
	}
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "StorageClass", Plural: "storageclasses", ShortNames: []string{"sc"},
			DeleteReturnsObject: true,
		},
		Default: func(c T) {
			define.OrPointer(&c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
			define.OrPointer(&c.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		},
		Validate: validateClass,
		Warn:     classWarnings,
		Update:   define.Update[T]{Validate: validateClassUpdate},
		Columns: []define.Column[T]{
			name,
			define.NewColumn("Provisioner", "What makes its volumes.", func(c T) string { return c.Provisioner }),
			define.NewColumn("ReclaimPolicy", "What becomes of a volume after its claim.", func(c T) string {
				return string(*c.ReclaimPolicy)
			}),
			define.NewColumn("VolumeBindingMode", "When a claim gets its volume.", func(c T) string {
				return string(*c.VolumeBindingMode)
			}),
			define.NewColumn("AllowVolumeExpansion", "Whether claims can grow.", func(c T) bool {
				return ptr.Deref(c.AllowVolumeExpansion, false)
			}),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// IsDefaultClass reports whether a class is marked as a default one.
func IsDefaultClass(c *storagev1.StorageClass) bool {
	return c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
		c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}

func validateClass(c *storagev1.StorageClass) field.ErrorList {
	var errs check.Errors
	if path := field.NewPath("provisioner"); errs.NotEmpty(path, c.Provisioner) {
		errs.LabelKey(path, strings.ToLower(c.Provisioner))
	}
	checkParameters(&errs, field.NewPath("parameters"), c.Parameters)
	if *c.ReclaimPolicy != "" {
		check.OneOf(&errs, field.NewPath("reclaimPolicy"), *c.ReclaimPolicy,
			corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	}
	check.OneOf(&errs, field.NewPath("volumeBindingMode"), *c.VolumeBindingMode,
		storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	checkTopologies(&errs, field.NewPath("allowedTopologies"), c.AllowedTopologies)
	return errs.List()
}

func checkParameters(errs *check.Errors, path *field.Path, parameters map[string]string) {
	const limit = 512
	if len(parameters) > limit {
		errs.Add(&field.Error{
			Type: field.ErrorTypeTooLong, Field: path.String(), Detail: fmt.Sprintf("may have at most %d entries", limit),
		})
		return
	}
	if _, ok := parameters[""]; ok {
		errs.Invalid(path, "", "a parameter needs a name")
	}
	checkTotalSize(errs, path, parameters)
}

// checkTotalSize bounds a map that is passed on to a driver.
func checkTotalSize(errs *check.Errors, path *field.Path, entries map[string]string) {
	const maxBytes = 256 << 10
	size := 0
	for key, value := range entries {
		size += len(key) + len(value)
	}
	if size > maxBytes {
		errs.Add(field.TooLong(path, "", maxBytes))
	}
}

func checkTopologies(errs *check.Errors, path *field.Path, terms []corev1.TopologySelectorTerm) {
	seen := sets.New("") // Kubernetes calls an empty term a duplicate
	for i, term := range terms {
		at := path.Index(i).Child("matchLabelExpressions")
		check.Unique(errs, at, seen, checkTopologyTerm(errs, at, term.MatchLabelExpressions))
	}
}

// checkTopologyTerm returns the term as a text that is the same for all that select the same nodes.
func checkTopologyTerm(errs *check.Errors, path *field.Path, expressions []corev1.TopologySelectorLabelRequirement) string {
	var texts []string
	keys := sets.New[string]()
	for i, expression := range expressions {
		at, values := path.Index(i), sets.New[string]()
		errs.LabelKey(at.Child("key"), expression.Key)
		check.Unique(errs, at.Child("key"), keys, expression.Key)
		if len(expression.Values) == 0 {
			errs.Required(at.Child("values"), "")
		}
		for j, value := range expression.Values {
			check.Unique(errs, at.Child("values").Index(j), values, value)
		}
		texts = append(texts, fmt.Sprintf("%s in %q", expression.Key, sets.List(values)))
	}
	slices.Sort(texts)
	return strings.Join(texts, ", ")
}

func validateClassUpdate(c, old *storagev1.StorageClass) field.ErrorList {
	var errs check.Errors
	errs.Unchanged(field.NewPath("provisioner"), c.Provisioner, old.Provisioner, "is immutable")
	errs.Unchanged(field.NewPath("parameters"), c.Parameters, old.Parameters, "is immutable")
	errs.Unchanged(field.NewPath("reclaimPolicy"), c.ReclaimPolicy, old.ReclaimPolicy, "is immutable")
	errs.Immutable(field.NewPath("volumeBindingMode"), c.VolumeBindingMode, old.VolumeBindingMode)
	return errs.List()
}

func classWarnings(c, _ *storagev1.StorageClass) (warnings []string) {
	for i, term := range c.AllowedTopologies {
		path := field.NewPath("allowedTopologies").Index(i).Child("matchLabelExpressions")
		for j, expression := range term.MatchLabelExpressions {
			warnings = append(warnings, check.NodeLabelWarnings(path.Index(j).Child("key"), expression.Key)...)
		}
	}
	return warnings
}
