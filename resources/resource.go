package resources

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/schemas"
	"github.com/coracle/coracle/sqlstore"
)

// Object is a pointer to an API type that has object metadata.
type Object = define.Object

// Resource is one kind of object under one name. Its fields are for reading only.
type Resource struct {
	GroupVersion schema.GroupVersion
	Kind, Plural string
	ShortNames   []string
	Categories   []string
	Namespaced   bool
	Subresources []string

	definition *define.Erased
	topFields  map[string]define.Field
	storedAs   string
	typeFields string            // `{"kind":"K","apiVersion":"V",`
	selectable []string          // the fields that a selector may name
	facets     map[string]*facet // by subresource, with "" for the resource itself
}

// facet is the resource itself or one of its subresources.
type facet struct {
	verbs        []string
	update       define.Update[Object]
	fieldManager func() (*managedfields.FieldManager, error) // built on first use
}

func newResource(d *define.Erased) *Resource {
	r := &Resource{
		GroupVersion: d.GroupVersion, Kind: d.Kind, Plural: d.Plural,
		ShortNames: d.ShortNames, Categories: d.Categories, Namespaced: d.Namespaced,
		definition: d, topFields: define.TopFields(d.New()),
		typeFields: fmt.Sprintf(`{"kind":%q,"apiVersion":%q,`, d.Kind, d.GroupVersion),
		selectable: append([]string{"metadata.name"}, slices.Sorted(maps.Keys(d.Fields(d.New())))...),
		facets:     map[string]*facet{},
	}
	r.storedAs = r.groupResource().String()
	if d.Namespaced || len(r.selectable) == 1 { // kube-apiserver's rule for resources with no fields of their own
		r.selectable = append(r.selectable, "metadata.namespace")
	}

	verbs := []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	if d.DeleteOneByOne {
		verbs = slices.DeleteFunc(verbs, func(verb string) bool { return verb == "deletecollection" })
	}
	types := sync.OnceValues(r.newTypeConverter)
	for _, sub := range append([]define.Subresource[Object]{{Verbs: verbs, Update: d.Update}}, d.Subresources...) {
		r.facets[sub.Name] = &facet{
			verbs: sub.Verbs, update: sub.Update,
			fieldManager: sync.OnceValues(func() (*managedfields.FieldManager, error) { return r.newFieldManager(types, sub) }),
		}
		if sub.Name != "" {
			r.Subresources = append(r.Subresources, sub.Name)
		}
	}
	return r
}

// Verbs returns the verbs of a subresource, or with "" of the resource itself. It returns nil for an unknown one.
// The result must not be changed.
func (r *Resource) Verbs(subresource string) []string {
	if f := r.facets[subresource]; f != nil {
		return f.verbs
	}
	return nil
}

func (r *Resource) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.GroupVersion.Group, Resource: r.Plural}
}

func (r *Resource) groupVersionKind() schema.GroupVersionKind { return r.GroupVersion.WithKind(r.Kind) }

// New returns an empty object of the resource's kind.
func (r *Resource) New() Object {
	obj := r.definition.New()
	obj.GetObjectKind().SetGroupVersionKind(r.groupVersionKind())
	return obj
}

// Select parses selectors into a selection of one namespace, or with "" of all.
func (r *Resource) Select(namespace, labelSelector, fieldSelector string) (sqlstore.Selection, error) {
	const maxSelectorBytes, maxRequirements = 16 << 10, 128
	s := sqlstore.Selection{Resource: r.storedAs, Namespace: namespace, AllNamespaces: r.Namespaced && namespace == ""}
	if len(labelSelector)+len(fieldSelector) > maxSelectorBytes {
		return s, apierrors.NewBadRequest(fmt.Sprintf("the selectors are longer than the limit of %d bytes", maxSelectorBytes))
	}
	var err error
	if labelSelector != "" {
		if s.Labels, err = labels.Parse(labelSelector); err != nil {
			return s, apierrors.NewBadRequest("labelSelector: " + err.Error())
		}
		if requirements, _ := s.Labels.Requirements(); len(requirements) > maxRequirements {
			return s, apierrors.NewBadRequest(fmt.Sprintf("labelSelector: more than the limit of %d requirements", maxRequirements))
		}
	}
	if fieldSelector == "" {
		return s, nil
	}
	if s.Fields, err = fields.ParseSelector(fieldSelector); err != nil {
		return s, apierrors.NewBadRequest("fieldSelector: " + err.Error())
	}
	for _, requirement := range s.Fields.Requirements() {
		if !slices.Contains(r.selectable, requirement.Field) {
			return s, apierrors.NewBadRequest(fmt.Sprintf(
				"fieldSelector: %s cannot be selected by %q, only by %s", r.Plural, requirement.Field, strings.Join(r.selectable, ", ")))
		}
	}
	s.Name, _ = s.Fields.RequiresExactMatch("metadata.name")
	if only, ok := s.Fields.RequiresExactMatch("metadata.namespace"); ok && s.AllNamespaces {
		s.Namespace, s.AllNamespaces = only, false
	}
	return s, nil
}

// Columns returns the headings of the resource's table.
func (r *Resource) Columns() []metav1.TableColumnDefinition {
	columns := make([]metav1.TableColumnDefinition, len(r.definition.Columns))
	for i, column := range r.definition.Columns {
		columns[i] = column.TableColumnDefinition
	}
	return columns
}

// Cells returns an object's row in that table.
func (r *Resource) Cells(obj Object) []any {
	cells := make([]any, len(r.definition.Columns))
	for i, column := range r.definition.Columns {
		cells[i] = column.Cell(obj)
	}
	return cells
}

// SchemaName is the name of the kind's OpenAPI schema. That of its list is the same with "List" appended.
func (r *Resource) SchemaName() string {
	return r.definition.New().(interface{ OpenAPIModelName() string }).OpenAPIModelName()
}

// Schemas returns, for OpenAPI version "v2" or "v3", every schema that the resource's requests and replies use.
func (r *Resource) Schemas(version string) (map[string]json.RawMessage, error) {
	return schemas.Load(version, r.SchemaName()+"List", metav1.Status{}.OpenAPIModelName(),
		metav1.DeleteOptions{}.OpenAPIModelName(), metav1.Patch{}.OpenAPIModelName(), metav1.WatchEvent{}.OpenAPIModelName())
}
