package resources

import (
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/newer"
	"github.com/coracle/coracle/sqlstore"
)

// Object is a pointer to an API type that has object metadata.
type Object = define.Object

// Representation is a kind in which objects travel: the one that they are stored as, an equivalent one, or that of a subresource.
// Its fields are for reading only.
type Representation struct {
	GroupVersion schema.GroupVersion
	Kind         string
	ListKind     string
	// NoProtobuf is set for a kind that travels only as JSON and YAML.
	NoProtobuf bool

	typeFields                 string // `{"kind":"K","apiVersion":"V",`
	schemaName, listSchemaName string
	newObject                  func() Object
	topFields                  map[string]define.Field
	newer                      *newer.Fields
	setDefaults                func(Object)
	columns                    []define.Column[Object]
	conditions                 func(Object) []metav1.TableRowCondition

	// source is the form that the objects are stored in, or nil if that is this one.
	source     *Representation
	fromSource func(Object) Object
	// custom is set for a version of a custom resource, which has its own way to and from the store.
	custom *custom.Version
}

func newForm(d *define.Erased) *Representation {
	_, hasProtobuf := d.New().(interface{ Marshal() ([]byte, error) })
	return &Representation{
		GroupVersion: d.GroupVersion, Kind: d.Kind, ListKind: d.Kind + "List", listSchemaName: schemaNameOf(d.New()) + "List", NoProtobuf: !hasProtobuf,
		typeFields: fmt.Sprintf(`{"kind":%q,"apiVersion":%q,`, d.Kind, d.GroupVersion),
		schemaName: schemaNameOf(d.New()), newObject: d.New, topFields: define.TopFields(d.New()), setDefaults: d.Default, columns: d.Columns, conditions: d.RowConditions,
		newer: newer.Of(d.New()),
	}
}

func (f *Representation) groupVersionKind() schema.GroupVersionKind {
	return f.GroupVersion.WithKind(f.Kind)
}

func (f *Representation) withKind(obj Object) Object {
	obj.GetObjectKind().SetGroupVersionKind(f.groupVersionKind())
	return obj
}

// IsCustom reports whether the kind is that of a CustomResourceDefinition.
func (f *Representation) IsCustom() bool { return f.custom != nil }

func (f *Representation) empty() Object { return f.withKind(f.newObject()) }

// present returns a stored object in this form. The two may share parts.
func (f *Representation) present(stored Object) Object {
	if f.source == nil {
		return stored
	}
	return f.withKind(f.fromSource(stored))
}

// Decode returns the object in a record. A record with no body gives an empty object at that revision.
func (f *Representation) Decode(record *sqlstore.Record) (Object, error) {
	if f.source != nil && record.Body != nil {
		stored, err := f.source.Decode(record)
		if err != nil {
			return nil, err
		}
		return f.present(stored), nil
	}
	obj := f.empty()
	var err error
	switch {
	case record.Body == nil:
	case f.custom != nil:
		obj, err = f.custom.Decode(record.Body, record.Revision)
	default:
		err = kjson.UnmarshalCaseSensitivePreserveInts(record.Body, obj)
	}
	if err != nil {
		return nil, fmt.Errorf("revision %d of %s: %w", record.Revision, record.Resource, err)
	}
	if record.Revision != 0 {
		obj.SetResourceVersion(strconv.FormatInt(record.Revision, 10))
	}
	return obj, nil
}

// AppendJSON appends the object in a record.
func (f *Representation) AppendJSON(dst []byte, record *sqlstore.Record) ([]byte, error) {
	return f.appendFromMetadata(append(dst, f.typeFields...), record)
}

// AppendListItem appends the object in a record as a list has it: without kind and apiVersion, unless it is a custom one.
func (f *Representation) AppendListItem(dst []byte, record *sqlstore.Record) ([]byte, error) {
	if f.custom != nil {
		return f.AppendJSON(dst, record)
	}
	return f.appendFromMetadata(append(dst, '{'), record)
}

func (f *Representation) appendFromMetadata(dst []byte, record *sqlstore.Record) ([]byte, error) {
	body, end := record.Body, ""
	if f.custom != nil {
		var err error
		if body, err = f.custom.Members(body, record.Revision); err != nil {
			return nil, err
		}
		end = "}"
	} else if f.source != nil {
		obj, err := f.Decode(record)
		if err != nil {
			return nil, err
		}
		if body, err = f.marshal(obj); err != nil {
			return nil, err
		}
	}
	dst = append(dst, storedPrefix[1:]...)
	if record.Revision != 0 { // a dry run has none
		dst = strconv.AppendInt(append(dst, `"resourceVersion":"`...), record.Revision, 10)
		dst = append(dst, `",`...)
	}
	return append(append(dst, body[len(storedPrefix):]...), end...), nil
}

// Columns returns the headings of the kind's table.
func (f *Representation) Columns() []metav1.TableColumnDefinition {
	columns := make([]metav1.TableColumnDefinition, len(f.columns))
	for i, column := range f.columns {
		columns[i] = column.Header
	}
	return columns
}

// Row returns an object's row in that table, without the object.
func (f *Representation) Row(obj Object) metav1.TableRow {
	row := metav1.TableRow{Cells: make([]any, len(f.columns)), Conditions: f.conditions(obj)}
	for i, column := range f.columns {
		row.Cells[i] = column.Cell(obj)
	}
	return row
}

// SchemaName is the name of the kind's OpenAPI schema.
func (f *Representation) SchemaName() string { return f.schemaName }

// ListSchemaName is that of its list.
func (f *Representation) ListSchemaName() string { return f.listSchemaName }

func schemaNameOf(obj runtime.Object) string {
	if named, isBuiltIn := obj.(interface{ OpenAPIModelName() string }); isBuiltIn {
		return named.OpenAPIModelName()
	}
	return ""
}
