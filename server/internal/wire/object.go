package wire

import (
	"bytes"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

const protobufMagic = "k8s\x00"

// Encoder writes the objects of one kind in one format. It is comparable, so it can key a cache.
type Encoder struct {
	Format
	Representation *resources.Representation
}

// AppendRecord appends a stored object.
func (e Encoder) AppendRecord(dst []byte, record *sqlstore.Record) ([]byte, error) {
	if e.View == Object && e.Encoding != Protobuf {
		text, err := e.Representation.AppendJSON(dst, record)
		if err != nil {
			return nil, err
		}
		return e.reformat(text, len(dst))
	}
	obj, err := e.Representation.Decode(record)
	if err != nil {
		return nil, err
	}
	return e.AppendValue(dst, e.view(obj))
}

// AppendValue appends any API value, which must have its kind set.
func (f Format) AppendValue(dst []byte, value runtime.Object) ([]byte, error) {
	if f.Encoding != Protobuf {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		return f.reformat(append(dst, text...), len(dst))
	}
	raw, err := marshalProtobuf(value)
	if err != nil {
		return nil, err
	}
	envelope := runtime.Unknown{Raw: raw}
	envelope.APIVersion, envelope.Kind = value.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	wrapped, err := envelope.Marshal()
	return append(append(dst, protobufMagic...), wrapped...), err
}

func marshalProtobuf(value runtime.Object) ([]byte, error) {
	message, ok := value.(interface{ Marshal() ([]byte, error) })
	if !ok {
		return nil, fmt.Errorf("%T has no protobuf form", value)
	}
	return message.Marshal()
}

// reformat turns the compact JSON at dst[start:] into YAML or indented JSON, if the format asks for that.
func (f Format) reformat(dst []byte, start int) ([]byte, error) {
	switch {
	case f.Encoding == YAML:
		text, err := yaml.JSONToYAML(dst[start:])
		return append(dst[:start], text...), err
	case f.Indent:
		var text bytes.Buffer
		err := json.Indent(&text, dst[start:], "", "  ")
		return append(dst[:start], text.Bytes()...), err
	}
	return dst, nil
}

func (e Encoder) view(obj resources.Object) runtime.Object {
	switch e.View {
	case Table:
		return e.table(obj, e.row(obj))
	case Metadata, MetadataList:
		return e.metadata(obj)
	}
	return obj
}

func (e Encoder) metadata(obj resources.Object) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{Kind: string(Metadata), APIVersion: e.ViewVersion},
		ObjectMeta: *obj.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta),
	}
}

func (e Encoder) table(obj resources.Object, row metav1.TableRow) *metav1.Table {
	return &metav1.Table{
		TypeMeta:          metav1.TypeMeta{Kind: string(Table), APIVersion: e.ViewVersion},
		ListMeta:          metav1.ListMeta{ResourceVersion: obj.GetResourceVersion()},
		ColumnDefinitions: e.Representation.Columns(),
		Rows:              []metav1.TableRow{row},
	}
}

func (e Encoder) row(obj resources.Object) metav1.TableRow {
	return e.withObject(e.Representation.Row(obj), obj)
}

func (e Encoder) withObject(row metav1.TableRow, obj resources.Object) metav1.TableRow {
	switch e.IncludeObject {
	case metav1.IncludeNone:
	case metav1.IncludeObject:
		row.Object.Object = obj
	default:
		row.Object.Object = e.metadata(obj)
	}
	return row
}
