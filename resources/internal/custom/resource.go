package custom

import (
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/resources/internal/define"
)

// Resource defines a version's objects, in all that needs no schema.
func (v *Version) Resource() *define.Erased {
	type T = *Object
	summary := v.Definition.Summary
	names := &summary.Status.AcceptedNames
	r := define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: v.Kind.GroupVersion(), Kind: names.Kind, Plural: summary.Spec.Names.Plural,
			ShortNames: names.ShortNames, Categories: names.Categories,
			Namespaced: summary.Spec.Scope == apiextensionsv1.NamespaceScoped, AllowsUnqualifiedFinalizers: true,
			CountsGenerations: true, UpdateNeedsVersion: true,
		},
		PrepareCreate: func(obj T) {
			if v.hasStatus() {
				delete(obj.Content, "status")
			}
		},
		Warn:    finalizersWarnings,
		Update:  define.Update[T]{Prepare: v.prepareUpdate},
		Columns: v.columns(),
	}
	if v.Subresources != nil && v.Subresources.Scale != nil {
		r.Scale, r.ReplicasPath = v.scaleOf, splitPath(v.Subresources.Scale.SpecReplicasPath)
	}
	if !v.hasStatus() {
		return r.Erase()
	}
	r.Subresources = []define.Subresource[T]{{Name: "status", Update: define.Update[T]{Prepare: keepAllButStatus}}}
	erased := r.Erase()
	// These are for the tracking of fields alone. The Prepare functions above reset the values, since the fields are in a map.
	erased.Update.ResetFields, erased.Subresources[0].Update.ResetFields = []string{"status"}, []string{"spec"}
	return erased
}

func (v *Version) prepareUpdate(obj, old *Object) {
	if v.hasStatus() {
		obj.copyField("status", old.Content)
	}
	if !equality.Semantic.DeepEqual(obj.Content, old.Content) {
		obj.Generation = old.Generation + 1
	}
}

func keepAllButStatus(obj, old *Object) {
	given, owners := obj.Content, obj.ManagedFields
	*obj = *old.DeepCopyObject().(*Object)
	obj.ManagedFields = owners
	obj.copyField("status", given)
}

func finalizersWarnings(obj, old *Object) (warnings []string) {
	for _, name := range obj.Finalizers {
		isStandard := name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents || name == "kubernetes"
		if !isStandard && !strings.Contains(name, "/") && (old == nil || !slices.Contains(old.Finalizers, name)) {
			warnings = append(warnings, fmt.Sprintf("metadata.finalizers: %q could be anybody's; name it as in example.com/clean-up", name))
		}
	}
	return warnings
}

// splitPath takes one such as .spec.replicas.
func splitPath(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

func (o *Object) at(path string) (value any, has bool) {
	value, has, _ = unstructured.NestedFieldNoCopy(o.Content, splitPath(path)...) // nothing is below what is no map
	return value, has
}

func (v *Version) scaleOf(obj *Object) define.Scale {
	paths := v.Subresources.Scale
	count := func(path string) int32 {
		value, _ := obj.at(path)
		whole, _ := value.(int64)
		return int32(whole)
	}
	scale := define.Scale{Desired: new(count(paths.SpecReplicasPath)), Actual: count(paths.StatusReplicasPath)}
	scale.Set = func(wanted int32) error {
		return unstructured.SetNestedField(obj.Content, int64(wanted), splitPath(paths.SpecReplicasPath)...)
	}
	if paths.LabelSelectorPath != nil {
		value, _ := obj.at(*paths.LabelSelectorPath)
		scale.SelectorText, _ = value.(string)
	}
	return scale
}
