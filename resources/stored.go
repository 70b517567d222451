package resources

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/sqlstore"
)

// A stored body is the object's JSON without kind, apiVersion and resourceVersion, and with its metadata
// first. So all three can be put in front of it on the way out, and nothing has to be decoded.
const storedPrefix = `{"metadata":{`

func (r *Resource) key(namespace, name string) sqlstore.Key {
	return sqlstore.Key{Resource: r.storedAs, Namespace: namespace, Name: name}
}

func (r *Resource) encode(obj Object) (sqlstore.Record, error) {
	version := obj.GetResourceVersion()
	obj.SetResourceVersion("")
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // it would make stored markup up to six times larger
	err := encoder.Encode(obj)
	body := bytes.TrimSuffix(text.Bytes(), []byte("\n"))
	obj.SetResourceVersion(version)
	obj.GetObjectKind().SetGroupVersionKind(r.groupVersionKind())
	if err != nil {
		return sqlstore.Record{}, err
	}
	if !bytes.HasPrefix(body, []byte(storedPrefix)) {
		return sqlstore.Record{}, fmt.Errorf("the JSON of a %s does not start with its metadata", r.Kind)
	}
	fields := r.definition.Fields(obj)
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	return sqlstore.Record{
		Key:    r.key(obj.GetNamespace(), obj.GetName()),
		Labels: sqlstore.NewAttributes(obj.GetLabels()), Fields: sqlstore.NewAttributes(fields), Body: body,
	}, nil
}

// Decode returns the object in a record. A record with no body gives an empty object at that revision.
func (r *Resource) Decode(record *sqlstore.Record) (Object, error) {
	obj := r.New()
	if record.Body != nil {
		if err := kjson.UnmarshalCaseSensitivePreserveInts(record.Body, obj); err != nil {
			return nil, fmt.Errorf("revision %d of %s: %w", record.Revision, r.storedAs, err)
		}
	}
	if record.Revision != 0 {
		obj.SetResourceVersion(strconv.FormatInt(record.Revision, 10))
	}
	return obj, nil
}

// AppendJSON appends the object in a record.
func (r *Resource) AppendJSON(dst []byte, record *sqlstore.Record) []byte {
	return appendFromMetadata(append(dst, r.typeFields...), record)
}

// AppendListItem appends the object in a record as a list has it, without kind and apiVersion.
func (r *Resource) AppendListItem(dst []byte, record *sqlstore.Record) []byte {
	return appendFromMetadata(append(dst, '{'), record)
}

func appendFromMetadata(dst []byte, record *sqlstore.Record) []byte {
	dst = append(dst, storedPrefix[1:]...)
	if record.Revision != 0 { // a dry run has none
		dst = strconv.AppendInt(append(dst, `"resourceVersion":"`...), record.Revision, 10)
		dst = append(dst, `",`...)
	}
	return append(dst, record.Body[len(storedPrefix):]...)
}
