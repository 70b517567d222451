package resources

import (
	"cmp"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/autoscaling"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/extensions"
)

// scaleFacet serves spec.replicas as a Scale. Whoever owns that field in the one owns it in the other.
func (r *Resource) scaleFacet(members []*Resource) *facet {
	d := r.definition
	rules := autoscaling.Scale()
	if r.custom != nil { // the object's own rules judge the count
		rules.Validate = func(Object) field.ErrorList { return nil }
		rules.Columns[0].Header.Format, rules.Columns[len(rules.Columns)-1].Header.Type = "name", "date"
	}
	canonical := newResource(rules)
	canonical.definition.Namespaced = r.Namespaced
	kinds, served := []*Resource{canonical}, canonical
	if old := extensions.Scale(); old.GroupVersion == r.GroupVersion {
		served = canonical.renamed(old)
		kinds = append(kinds, served)
	}
	form := *served.Representation
	form.source = r.stored.Representation
	form.fromSource = func(stored Object) Object { return served.present(autoscaling.ScaleOf(stored, d.Scale(stored))) }

	paths := managedfields.ResourcePathMappings{}
	for _, member := range members {
		paths[member.GroupVersion.String()] = nil
		if rules := member.definition; rules.Scale != nil {
			paths[member.GroupVersion.String()] = fieldPath(rules.ReplicasAt)
		}
	}
	owners := func(stored Object) *managedfields.ScaleHandler {
		return managedfields.NewScaleHandler(stored.GetManagedFields(), r.GroupVersion, paths)
	}
	types := func() (managedfields.TypeConverter, error) { return newTypeConverter(formsOf(kinds)...) }
	return &facet{
		verbs: []string{"get", "patch", "update"}, form: &form, update: d.Update, generationOf: r.facets[""].generationOf,
		fieldManager: sync.OnceValues(func() (*managedfields.FieldManager, error) {
			return classScheme{served, kinds}.newFieldManager(types, define.Subresource[Object]{Name: "scale"})
		}),
		open: func(stored Object) (Object, error) {
			scale := form.present(stored)
			entries, err := owners(stored).ToSubresource()
			scale.SetManagedFields(entries)
			return scale, err
		},
		merge: func(scale, stored Object) (Object, error) {
			scale = served.toStored(scale)
			errs := append(validateMetadata(canonical.definition, scale), canonical.definition.Validate(scale)...)
			if len(errs) > 0 {
				return nil, invalid(form.groupVersionKind().GroupKind(), scale.GetName(), errs)
			}
			next := stored.DeepCopyObject().(Object)
			if counts := d.Scale(next); counts.Set == nil {
				*counts.Wanted = autoscaling.Wanted(scale)
			} else if err := counts.Set(autoscaling.Wanted(scale)); err != nil {
				return nil, apierrors.NewBadRequest(err.Error())
			}
			next.SetResourceVersion(cmp.Or(scale.GetResourceVersion(), stored.GetResourceVersion()))
			if uid := scale.GetUID(); uid != "" && uid != stored.GetUID() {
				return nil, apierrors.NewConflict(schema.GroupResource{Group: r.GroupVersion.Group, Resource: r.Plural + "/scale"},
					stored.GetName(), fmt.Errorf("the object with uid %.64s is gone", uid))
			}
			entries, err := owners(stored).ToParent(scale.GetManagedFields())
			next.SetManagedFields(entries)
			return next, err
		},
	}
}
