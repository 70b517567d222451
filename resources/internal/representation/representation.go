// Package representation converts objects between their stored bytes, their Go values and the bodies of requests.
//
// Each name and each subresource of a resource has a [Representation]: the kind that clients send and receive there.
// One of them is the kind that is stored. The others are converted to and from that one.
//
// The Go types are those of Kubernetes 1.37, but the server answers like 1.34. Package newer names the fields that 1.34 lacks.
// They are taken out of each request and of OpenAPI, but not out of field tracking, since a stored object may have them.
//
// A Representation never changes, and is safe for concurrent use.
package representation

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/newer"
)

// Representation is a kind that clients send and receive. Its fields are for reading only.
type Representation struct {
	GroupVersion schema.GroupVersion
	Kind         string
	ListKind     string
	// NoProtobuf is set for a kind that is sent only as JSON and YAML.
	NoProtobuf bool

	rules                      *define.Erased
	now                        func() time.Time
	typeFields                 string // `{"kind":"K","apiVersion":"V",`
	schemaName, listSchemaName string
	topFields                  map[string]define.Field
	newer                      *newer.Fields

	// stored is the representation that the objects are stored in, or nil if that is this one.
	stored               *Representation
	toStored, fromStored func(define.Object) define.Object
	// custom is set for a version of a custom resource, which has its own conversion to and from the store.
	custom *custom.Version
}

// New returns the representation of a built-in kind. The clock is for the ages in its table.
func New(rules *define.Erased, now func() time.Time) *Representation {
	example := rules.New()
	_, hasProtobuf := example.(interface{ Marshal() ([]byte, error) })
	return &Representation{
		GroupVersion:   rules.GroupVersion,
		Kind:           rules.Kind,
		ListKind:       rules.Kind + "List",
		NoProtobuf:     !hasProtobuf,
		rules:          rules,
		now:            now,
		typeFields:     fmt.Sprintf(`{"kind":%q,"apiVersion":%q,`, rules.Kind, rules.GroupVersion),
		schemaName:     schemaNameOf(example),
		listSchemaName: schemaNameOf(example) + "List",
		topFields:      define.TopFields(example),
		newer:          newer.Of(example),
	}
}

// NewCustom returns the representation of one version of a custom resource.
func NewCustom(rules *define.Erased, version *custom.Version, now func() time.Time) *Representation {
	r := New(rules, now)
	r.custom = version
	r.ListKind = version.Definition.Summary.Status.AcceptedNames.ListKind
	r.schemaName = version.SchemaName(r.Kind)
	r.listSchemaName = version.SchemaName(r.ListKind)
	return r
}

// NamesOnly returns the representation of a kind that has no stored object and no table, such as an Eviction.
// The example gives the name of its schema, and may be nil.
func NamesOnly(kind schema.GroupVersionKind, example runtime.Object) *Representation {
	return &Representation{GroupVersion: kind.GroupVersion(), Kind: kind.Kind, schemaName: schemaNameOf(example)}
}

// Equivalent returns the representation of a stored kind under another of its names.
func Equivalent(stored *Representation, e *define.ErasedEquivalent) *Representation {
	if e.GroupVersion == stored.GroupVersion {
		return stored
	}
	rules := *stored.rules
	rules.GroupVersion = e.GroupVersion
	rules.New = e.New
	rules.Default = e.Default
	rules.RowConditions = func(obj define.Object) []metav1.TableRowCondition { return stored.rules.RowConditions(e.ToStored(obj)) }
	rules.Columns = nil
	for _, column := range stored.rules.Columns {
		cell := func(obj define.Object, now time.Time) any { return column.Cell(e.ToStored(obj), now) }
		rules.Columns = append(rules.Columns, define.Column[define.Object]{Header: column.Header, Cell: cell})
	}
	r := New(&rules, stored.now)
	r.stored = stored
	r.toStored = func(obj define.Object) define.Object { return stored.WithKind(e.ToStored(obj)) }
	r.fromStored = e.FromStored
	return r
}

// View returns a copy of a representation that shows a part of another kind's stored objects, as a Scale does.
// Its objects cannot be converted back.
func View(shown, stored *Representation, fromStored func(define.Object) define.Object) *Representation {
	view := *shown
	view.stored = stored
	view.toStored = nil
	view.fromStored = fromStored
	return &view
}

func schemaNameOf(obj runtime.Object) string {
	if named, isBuiltIn := obj.(interface{ OpenAPIModelName() string }); isBuiltIn {
		return named.OpenAPIModelName()
	}
	return ""
}

// SchemaName is the name of the kind's OpenAPI schema.
func (r *Representation) SchemaName() string { return r.schemaName }

// ListSchemaName is the name of the schema of a list of the kind.
func (r *Representation) ListSchemaName() string { return r.listSchemaName }

// GroupVersionKind returns the kind's full name.
func (r *Representation) GroupVersionKind() schema.GroupVersionKind {
	return r.GroupVersion.WithKind(r.Kind)
}

// IsCustom reports whether a CustomResourceDefinition defines the kind.
func (r *Representation) IsCustom() bool { return r.custom != nil }

// CustomVersion returns the version of that definition, or nil.
func (r *Representation) CustomVersion() *custom.Version { return r.custom }

// WithKind sets an object's kind and apiVersion, and returns the object.
func (r *Representation) WithKind(obj define.Object) define.Object {
	obj.GetObjectKind().SetGroupVersionKind(r.GroupVersionKind())
	return obj
}

// Empty returns a new object that has only its kind and apiVersion.
func (r *Representation) Empty() define.Object { return r.WithKind(r.rules.New()) }

// SetDefaults gives an object the defaults of a built-in kind.
func (r *Representation) SetDefaults(obj define.Object) { r.rules.Default(obj) }

// Coerce prunes and defaults a custom object by its schema, and returns its unknown and repeated fields.
// It does nothing for a built-in kind.
func (r *Representation) Coerce(obj runtime.Object) (strictErrs []error, err error) {
	if r.custom == nil {
		return nil, nil
	}
	return r.custom.Coerce(obj.(*custom.Object))
}

// FromStored returns a stored object in this representation. The two may share parts.
func (r *Representation) FromStored(stored define.Object) define.Object {
	if r.stored == nil {
		return stored
	}
	return r.WithKind(r.fromStored(stored))
}

// ToStored is the reverse of FromStored.
func (r *Representation) ToStored(obj define.Object) define.Object {
	if r.stored == nil {
		return obj
	}
	return r.toStored(obj)
}

// Convert returns an object in another representation of the same stored objects. The two may share parts.
func (r *Representation) Convert(obj define.Object, to *Representation) (define.Object, error) {
	if r.custom != nil {
		return r.custom.Convert(obj.(*custom.Object), to.custom)
	}
	return to.FromStored(r.ToStored(obj)), nil
}

// Columns returns the headings of the kind's table.
func (r *Representation) Columns() []metav1.TableColumnDefinition {
	columns := make([]metav1.TableColumnDefinition, len(r.rules.Columns))
	for i, column := range r.rules.Columns {
		columns[i] = column.Header
	}
	return columns
}

// Row returns an object's row in that table, without the object.
func (r *Representation) Row(obj define.Object) metav1.TableRow {
	now := r.now()
	row := metav1.TableRow{Cells: make([]any, len(r.rules.Columns)), Conditions: r.rules.RowConditions(obj)}
	for i, column := range r.rules.Columns {
		row.Cells[i] = column.Cell(obj, now)
	}
	return row
}
