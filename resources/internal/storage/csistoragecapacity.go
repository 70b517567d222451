package storage

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/quantity"
)

// CSIStorageCapacities defines CSIStorageCapacity.
func CSIStorageCapacities() *define.Erased {
	type T = *storagev1.CSIStorageCapacity
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIStorageCapacity", Plural: "csistoragecapacities",
			Namespaced: true, UpdateNeedsVersion: true,
		},
		Validate: validateCapacity,
		Warn:     capacityWarnings,
		Update:   define.Update[T]{Validate: validateCapacityUpdate},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Created At", "When the object was created.", func(c T) string {
				return c.CreationTimestamp.UTC().Format(time.RFC3339)
			}).Typed("date"),
		},
	}.Erase()
}

func validateCapacity(c *storagev1.CSIStorageCapacity) field.ErrorList {
	var errs check.Errors
	errs.LabelSelector(field.NewPath("nodeTopology"), c.NodeTopology)
	errs.DNSSubdomain(field.NewPath("storageClassName"), c.StorageClassName)
	if c.Capacity != nil {
		quantity.Check(&errs, field.NewPath("capacity"), corev1.ResourceStorage, *c.Capacity)
	}
	return errs.List()
}

func validateCapacityUpdate(c, old *storagev1.CSIStorageCapacity) field.ErrorList {
	var errs check.Errors
	errs.Immutable(field.NewPath("nodeTopology"), c.NodeTopology, old.NodeTopology)
	errs.Immutable(field.NewPath("storageClassName"), c.StorageClassName, old.StorageClassName)
	return errs.List()
}

func capacityWarnings(c, _ *storagev1.CSIStorageCapacity) (warnings []string) {
	if c.NodeTopology == nil {
		return nil
	}
	path := field.NewPath("nodeTopology")
	for _, key := range slices.Sorted(maps.Keys(c.NodeTopology.MatchLabels)) {
		warnings = append(warnings, check.NodeLabelWarnings(path.Child("matchLabels"), key)...)
	}
	for i, expression := range c.NodeTopology.MatchExpressions {
		warnings = append(warnings, check.NodeLabelWarnings(path.Child("matchExpressions").Index(i).Child("key"), expression.Key)...)
	}
	return warnings
}
