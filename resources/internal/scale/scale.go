// Package scale serves the replicas of a workload, or of a custom object, as a Scale.
// Whoever owns that field in the one owns it in the other. A Subresource is safe for concurrent use.
package scale

import (
	"cmp"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/autoscaling"
	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/extensions"
	"github.com/coracle/coracle/resources/internal/fieldtracking"
	"github.com/coracle/coracle/resources/internal/objectmeta"
	"github.com/coracle/coracle/resources/internal/representation"
)

// Parent describes the resource that has the subresource.
type Parent struct {
	Resource schema.GroupVersionResource
	Rules    *define.Erased
	// Stored is the representation in which its objects are stored.
	Stored *representation.Representation
	// ReplicasPaths has the path of the replicas in each version of the resource, or nil where it has no scale.
	ReplicasPaths managedfields.ResourcePathMappings
}

// Subresource is the scale subresource of one resource in one version.
type Subresource struct {
	// Kind is the Scale that clients send and receive.
	Kind *representation.Representation

	parent Parent
	rules  *define.Erased
	// versions has autoscaling/v1 Scale, and after it the older one if that is what is served.
	versions []*representation.Representation
}

// New returns the subresource. The clock is for the ages in its table.
func New(parent Parent, now func() time.Time) *Subresource {
	rules := autoscaling.Scale()
	rules.Namespaced = parent.Rules.Namespaced
	if parent.Stored.IsCustom() { // the object's own schema validates the count
		rules.Validate = func(define.Object) field.ErrorList { return nil }
		rules.Columns[0].Header.Format = "name"
		rules.Columns[len(rules.Columns)-1].Header.Type = "date"
	}
	s := &Subresource{parent: parent, rules: rules, versions: []*representation.Representation{representation.New(rules, now)}}
	if old := extensions.Scale(); old.GroupVersion == parent.Resource.GroupVersion() {
		s.versions = append(s.versions, representation.Equivalent(s.versions[0], old))
	}
	s.Kind = representation.View(s.served(), parent.Stored, func(stored define.Object) define.Object {
		return s.served().FromStored(autoscaling.ScaleOf(stored, parent.Rules.Scale(stored)))
	})
	return s
}

func (s *Subresource) served() *representation.Representation { return s.versions[len(s.versions)-1] }

// NewFieldManager returns what tracks the writes to the subresource.
func (s *Subresource) NewFieldManager() (*fieldtracking.Manager, error) {
	types, err := fieldtracking.NewTypeConverter(s.versions)
	if err != nil {
		return nil, err
	}
	return fieldtracking.NewManager(fieldtracking.Options{Types: types, Kind: s.served(), Versions: s.versions, Subresource: "scale"})
}

// Convert returns a Scale of this subresource as that of the same objects under another name.
func (s *Subresource) Convert(obj define.Object, to *Subresource) (define.Object, error) {
	return s.served().Convert(obj, to.served())
}

func (s *Subresource) owners(stored define.Object) *managedfields.ScaleHandler {
	return managedfields.NewScaleHandler(stored.GetManagedFields(), s.parent.Resource.GroupVersion(), s.parent.ReplicasPaths)
}

// Extract returns the Scale of a stored object, with the owners of its replicas in managedFields.
func (s *Subresource) Extract(stored define.Object) (define.Object, error) {
	obj := s.Kind.FromStored(stored)
	entries, err := s.owners(stored).ToSubresource()
	obj.SetManagedFields(entries)
	return obj, err
}

// Merge validates a Scale, and returns a copy of the stored object with its replicas.
func (s *Subresource) Merge(obj, stored define.Object) (define.Object, error) {
	obj = s.served().ToStored(obj)
	if errs := append(objectmeta.Validate(s.rules, obj), s.rules.Validate(obj)...); len(errs) > 0 {
		return nil, check.InvalidError(s.Kind.GroupVersionKind().GroupKind(), obj.GetName(), errs)
	}
	next := stored.DeepCopyObject().(define.Object)
	if counts := s.parent.Rules.Scale(next); counts.Set == nil {
		*counts.Desired = autoscaling.Desired(obj)
	} else if err := counts.Set(autoscaling.Desired(obj)); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	next.SetResourceVersion(cmp.Or(obj.GetResourceVersion(), stored.GetResourceVersion()))
	if uid := obj.GetUID(); uid != "" && uid != stored.GetUID() {
		resource := schema.GroupResource{Group: s.parent.Resource.Group, Resource: s.parent.Resource.Resource + "/scale"}
		return nil, apierrors.NewConflict(resource, stored.GetName(), fmt.Errorf("the object with uid %.64s is gone", uid))
	}
	entries, err := s.owners(stored).ToParent(obj.GetManagedFields())
	next.SetManagedFields(entries)
	return next, err
}
