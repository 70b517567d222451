package resources

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/coracle/coracle/resources/internal/define"
)

// facet is the resource itself or one of its subresources.
type facet struct {
	verbs []string
	form  *Representation

	// A write changes the object that open returns, and merge makes the next stored one of that.
	// Neither changes the stored object, which is empty on a create.
	open         func(stored Object) (Object, error)
	merge        func(obj, stored Object) (Object, error)
	fieldManager func() (*managedfields.FieldManager, error) // built on first use
	update       define.Update[Object]
	// generationOf is set if a change to this field starts a new generation.
	generationOf *define.Field

	action   *define.Action
	connect  *define.Connection
	question *define.Erased
}

// mount gives a resource its facets.
func (r *Resource) mount(c class, scheme classScheme, types func() (managedfields.TypeConverter, error)) {
	d := r.definition
	if c.isQuestion {
		r.facets = map[string]*facet{"": questionFacet(d)}
		return
	}
	verbs := []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	if r.custom != nil { // in kube-apiserver's order
		verbs = []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}
	}
	if d.DeleteOneByOne {
		verbs = slices.DeleteFunc(verbs, func(verb string) bool { return verb == "deletecollection" })
	}
	r.facets = map[string]*facet{}
	for _, sub := range append([]define.Subresource[Object]{{Verbs: verbs, Update: d.Update}}, d.Subresources...) {
		r.facets[sub.Name] = &facet{
			verbs: sub.Verbs, form: r.Representation, update: sub.Update,
			open:  r.openWhole,
			merge: r.mergeWhole,
			fieldManager: once(r.mounted, "fields/"+r.GroupVersion.Version+"/"+sub.Name, func() (*managedfields.FieldManager, error) {
				return scheme.newFieldManager(types, sub)
			}),
		}
	}
	if spec, ok := r.stored.topFields["spec"]; ok && d.CountsGenerations {
		r.facets[""].generationOf = &spec
	}
	if d.Scale != nil {
		r.facets["scale"] = r.scaleFacet(scheme.members)
	}
	for _, action := range c.actions {
		version := action.Versions[max(slices.Index(action.Versions, r.GroupVersion), 0)]
		r.facets[action.Name] = &facet{
			verbs: []string{"create"}, action: action, open: r.openWhole, merge: r.mergeWhole, update: define.AnyChange(),
			form: &Representation{GroupVersion: version, Kind: action.Kind, schemaName: schemaNameOf(action.New(version))},
		}
	}
	for _, question := range c.questions {
		r.facets[question.Plural] = questionFacet(question)
	}
	for _, connection := range c.connections {
		form := &Representation{GroupVersion: r.GroupVersion, Kind: connection.Kind}
		r.facets[connection.Name] = &facet{verbs: connection.Verbs, form: form, connect: connection}
	}
	r.Subresources = slices.Sorted(maps.Keys(r.facets))[1:]
}

func (r *Resource) openWhole(stored Object) (Object, error) { return r.present(stored), nil }

func (r *Resource) mergeWhole(obj, stored Object) (Object, error) {
	if r.source != nil {
		obj = r.toStored(obj)
		if r.stored.setDefaults(obj); stored != nil && exists(stored) {
			r.prepareUpdate(obj, stored)
		}
	}
	return obj, nil
}

// Verbs returns the verbs of a subresource, or with "" of the resource itself. It returns nil for an unknown one.
// The result must not be changed.
func (r *Resource) Verbs(subresource string) []string {
	if f := r.facets[subresource]; f != nil {
		return f.verbs
	}
	return nil
}

// RepresentationOf returns the kind that a subresource takes and gives, or with "" the resource's own.
// That of an action or a connection has no more than its names.
func (r *Resource) RepresentationOf(subresource string) *Representation {
	return r.facets[subresource].form
}

// Acts reports whether a subresource is posted requests of another kind. See Registry.Act.
func (r *Resource) Acts(subresource string) bool {
	f := r.facets[subresource]
	return f != nil && f.action != nil
}

// Connects reports whether a subresource passes requests on to another server. See Registry.Locate.
func (r *Resource) Connects(subresource string) bool {
	f := r.facets[subresource]
	return f != nil && f.connect != nil
}

// TakesPath reports whether a path may follow a subresource's name in a URL.
func (r *Resource) TakesPath(subresource string) bool {
	return r.Connects(subresource) && r.facets[subresource].connect.TakesPath
}
