package representation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/sqlstore"
)

// BodyPrefix starts every stored body. A body is the object's JSON with its metadata first, and without kind, apiVersion
// and resourceVersion. So those three can be put in front of it on the way out, and nothing has to be decoded.
const BodyPrefix = `{"metadata":{`

// EncodeBody returns an object of a built-in kind as a stored body.
func (r *Representation) EncodeBody(obj define.Object) ([]byte, error) {
	version := obj.GetResourceVersion()
	obj.SetResourceVersion("")
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // it would make stored markup up to six times larger
	err := encoder.Encode(obj)
	r.WithKind(obj).SetResourceVersion(version)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(text.Bytes(), []byte(BodyPrefix)) {
		return nil, fmt.Errorf("the JSON of a %s does not start with its metadata", r.Kind)
	}
	return r.newer.TrimEmpty(bytes.TrimSuffix(text.Bytes(), []byte("\n"))), nil
}

// Decode returns the object in a record. A record with no body gives an empty object at that revision.
func (r *Representation) Decode(record *sqlstore.Record) (define.Object, error) {
	if r.stored != nil && record.Body != nil {
		stored, err := r.stored.Decode(record)
		if err != nil {
			return nil, err
		}
		return r.FromStored(stored), nil
	}
	obj := r.Empty()
	var err error
	switch {
	case record.Body == nil:
	case r.custom != nil:
		obj, err = r.custom.Decode(record.Body, record.Revision)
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
func (r *Representation) AppendJSON(dst []byte, record *sqlstore.Record) ([]byte, error) {
	return r.appendFromMetadata(append(dst, r.typeFields...), record)
}

// AppendListItem appends the object in a record as a list has it: without kind and apiVersion, unless it is a custom one.
func (r *Representation) AppendListItem(dst []byte, record *sqlstore.Record) ([]byte, error) {
	if r.custom != nil {
		return r.AppendJSON(dst, record)
	}
	return r.appendFromMetadata(append(dst, '{'), record)
}

func (r *Representation) appendFromMetadata(dst []byte, record *sqlstore.Record) ([]byte, error) {
	body, err := r.bodyOf(record)
	if err != nil {
		return nil, err
	}
	dst = append(dst, BodyPrefix[1:]...)
	if record.Revision != 0 { // a dry run has none
		dst = strconv.AppendInt(append(dst, `"resourceVersion":"`...), record.Revision, 10)
		dst = append(dst, `",`...)
	}
	dst = append(dst, body[len(BodyPrefix):]...)
	if r.custom != nil {
		dst = append(dst, '}')
	}
	return dst, nil
}

// bodyOf returns a record's body in this representation. That of a custom object lacks its last brace.
func (r *Representation) bodyOf(record *sqlstore.Record) ([]byte, error) {
	switch {
	case r.custom != nil:
		return r.custom.Members(record.Body, record.Revision)
	case r.stored == nil:
		return record.Body, nil
	}
	obj, err := r.Decode(record)
	if err != nil {
		return nil, err
	}
	return r.EncodeBody(obj)
}
