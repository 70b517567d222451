package resources

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/schemas"
)

// Resource is one kind of object under one name. Its fields are for reading only.
type Resource struct {
	*Representation
	Plural, Singular string
	ShortNames       []string
	Categories       []string
	Namespaced       bool
	Subresources     []string
	// Deprecation, if set, is a warning for whoever uses this name.
	Deprecation string

	definition    *define.Erased // the rules, which see objects in their stored form
	stored        *Resource      // the one among the equivalent names whose form that is
	storedAs      string
	toStored      func(Object) Object
	prepareUpdate func(obj, old Object)
	validate      func(obj, old Object) field.ErrorList // what this name adds to the rules
	causes        map[string]string
	unlisted      bool
	selectable    map[string]string // from the fields that a selector may name to the stored ones
	mounted       *mounted          // set for a custom resource
	facets        map[string]*facet // by subresource, with "" for the resource itself
}

// class describes some stored objects, with all their names and subresources.
type class struct {
	definition  *define.Erased
	equivalents []*define.ErasedEquivalent
	actions     []*define.Action
	connections []*define.Connection
	questions   []*define.Erased
	// isQuestion is set if the definition is of one, and so there are no objects.
	isQuestion bool
}

// resources returns a resource for each name, the stored one first.
func (c class) resources() []*Resource {
	all := []*Resource{newResource(c.definition)}
	for _, equivalent := range c.equivalents {
		all = append(all, all[0].renamed(equivalent))
	}
	types := sync.OnceValues(func() (managedfields.TypeConverter, error) { return newTypeConverter(formsOf(all)...) })
	for _, r := range all {
		r.mount(c, classScheme{r, all}, types)
	}
	return all
}

func formsOf(resources []*Resource) (forms []*Representation) {
	for _, r := range resources {
		forms = append(forms, r.Representation)
	}
	return forms
}

func newResource(d *define.Erased) *Resource {
	r := &Resource{
		Representation: newForm(d), Plural: d.Plural, Singular: strings.ToLower(d.Kind), ShortNames: d.ShortNames, Categories: d.Categories, Namespaced: d.Namespaced,
		definition: d,
		toStored:   func(obj Object) Object { return obj },
		validate:   func(_, _ Object) field.ErrorList { return nil },
		selectable: map[string]string{"metadata.name": "metadata.name"},
	}
	r.stored, r.storedAs = r, r.groupResource().String()
	for name := range d.Fields(d.New()) {
		r.selectable[name] = name
	}
	maps.Copy(r.selectable, d.FieldAliases)
	if d.Namespaced || len(r.selectable) == 1 { // kube-apiserver's rule for resources with no fields of their own
		r.selectable["metadata.namespace"] = "metadata.namespace"
	}
	return r
}

// renamed returns the resource under an equivalent name.
func (r *Resource) renamed(e *define.ErasedEquivalent) *Resource {
	other := *r
	other.Plural, other.Deprecation, other.unlisted = cmp.Or(e.Plural, r.Plural), e.Deprecation, e.Unlisted
	other.prepareUpdate, other.validate, other.causes = e.PrepareUpdate, e.Validate, e.Causes
	if e.Fields != nil {
		other.selectable = map[string]string{"metadata.name": "metadata.name", "metadata.namespace": "metadata.namespace"}
		maps.Copy(other.selectable, e.Fields)
	}
	if e.GroupVersion == r.GroupVersion {
		return &other
	}
	other.toStored = func(obj Object) Object { return r.withKind(e.ToStored(obj)) }
	shown := *r.definition
	shown.GroupVersion, shown.New, shown.Default, shown.Columns = e.GroupVersion, e.New, e.Default, nil
	shown.RowConditions = func(obj Object) []metav1.TableRowCondition { return r.conditions(e.ToStored(obj)) }
	for _, column := range r.columns {
		cell := column.Cell
		column.Cell = func(obj Object) any { return cell(e.ToStored(obj)) }
		shown.Columns = append(shown.Columns, column)
	}
	other.Representation = newForm(&shown)
	other.source, other.fromSource = r.Representation, e.FromStored
	return &other
}

// StoredAs returns the store's name for the resource's objects, such as "deployments.apps".
func (r *Resource) StoredAs() string { return r.storedAs }

func (r *Resource) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.GroupVersion.Group, Resource: r.Plural}
}

// Schemas returns, for OpenAPI version "v2" or "v3", every schema that the resource's requests and replies use.
func (r *Resource) Schemas(version string) (map[string]json.RawMessage, error) {
	names := []string{
		metav1.Status{}.OpenAPIModelName(),
		metav1.DeleteOptions{}.OpenAPIModelName(), metav1.Patch{}.OpenAPIModelName(), metav1.WatchEvent{}.OpenAPIModelName(),
	}
	if r.custom != nil {
		names = append(names, custom.Referred()...)
	} else if !r.Answers("") {
		names = append(names, r.listSchemaName)
	}
	for _, name := range slices.Sorted(maps.Keys(r.facets)) {
		if f := r.facets[name]; f.connect == nil && f.form.custom == nil {
			names = append(names, f.form.SchemaName())
		}
	}
	all, err := schemas.Load(version, names...)
	if err != nil || r.custom == nil {
		return all, err
	}
	own, err := r.custom.Schemas(version)
	maps.Copy(all, own)
	return all, err
}
