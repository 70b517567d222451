// Package records makes the store's records of objects: a body, and beside it the labels, the selectable fields and the tags.
// It also reads what is left of a damaged record. Everything that it writes is stored, so its spelling is fixed.
//
// An Encoder is safe for concurrent use.
package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/sqlstore"
)

// Encoder makes the records of one resource.
type Encoder struct {
	// Resource is the stored name, such as "deployments.apps".
	Resource string
	Rules    *define.Erased
	// Kind is the representation that the rules see objects in.
	Kind *representation.Representation
}

// Encode returns an object's record, without a revision.
func (e Encoder) Encode(obj define.Object) (sqlstore.Record, error) {
	body, fields, err := e.bodyAndFields(obj)
	if err != nil {
		return sqlstore.Record{}, err
	}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	for _, tag := range e.tags(obj) {
		if fields == nil {
			fields = map[string]string{}
		}
		fields[string(tag)] = ""
	}
	return sqlstore.Record{
		Key:    sqlstore.Key{Resource: e.Resource, Namespace: obj.GetNamespace(), Name: obj.GetName()},
		Labels: sqlstore.NewAttributes(obj.GetLabels()),
		Fields: sqlstore.NewAttributes(fields),
		Body:   body,
	}, nil
}

func (e Encoder) bodyAndFields(obj define.Object) (body []byte, fields map[string]string, err error) {
	if customObject, isCustom := obj.(*custom.Object); isCustom {
		return e.Kind.CustomVersion().Encode(customObject)
	}
	if body, err = e.Kind.EncodeBody(obj); err != nil {
		return nil, nil, err
	}
	if definition, isDefinition := obj.(*apiextensionsv1.CustomResourceDefinition); isDefinition {
		summary, err := custom.Summarize(definition)
		return body, map[string]string{custom.SummaryField: string(summary)}, err
	}
	if scope := scopeOf(obj); scope != "" { // those kinds have no fields to select by
		return body, map[string]string{scopeField: scope}, nil
	}
	return body, e.Rules.Fields(obj), nil
}

// EncodeWithinLimits is Encode, but refuses an object that could not be read back, sent back, or changed at a fair cost.
// One that a delete has taken past the size limit, by setting its timestamp, may still shrink from oldSize.
func (e Encoder) EncodeWithinLimits(obj define.Object, oldSize int) (sqlstore.Record, error) {
	record, err := e.Encode(obj)
	if _, ok := errors.AsType[*json.MarshalerError](err); ok { // protobuf can hold what JSON cannot
		return record, document.Malformed(err)
	}
	if err != nil {
		return record, err
	}
	if mayHaveOddYear(record.Body) && !e.isDecodable(&record) {
		return record, apierrors.NewBadRequest("a time is outside the years 0000 to 9999")
	}
	if len(record.Body) <= oldSize && oldSize > document.MaxBytes {
		return record, nil
	}
	return record, document.CheckShape(record.Body)
}

func (e Encoder) isDecodable(record *sqlstore.Record) bool {
	if e.Kind.IsCustom() { // its only typed times are in its metadata
		_, err := Metadata(record)
		return err == nil
	}
	_, err := e.Kind.Decode(record)
	return err == nil
}

// mayHaveOddYear looks for text that ends like a time but has no year of four digits. Go writes such a time, but cannot parse it.
func mayHaveOddYear(body []byte) bool {
	for piece := range bytes.SplitSeq(body, []byte(`Z"`)) {
		text := piece[bytes.LastIndexByte(piece, '"')+1:]
		if len(text) >= len("2006-01-02T15:04:05") && text[4] != '-' && bytes.Count(text, []byte(":")) == 2 {
			return true
		}
	}
	return false
}

// IsUnchanged reports whether an object's body differs from the old one in nothing but the times in managedFields.
// Those move when a client sends something that the pipeline then undoes.
func (e Encoder) IsUnchanged(obj define.Object, body []byte, old define.Object, oldBody []byte) bool {
	if bytes.Equal(body, oldBody) {
		return true
	}
	entries, oldEntries := obj.GetManagedFields(), old.GetManagedFields()
	if len(body) != len(oldBody) || len(entries) != len(oldEntries) {
		return false
	}
	for _, entry := range entries {
		differsOnlyInTime := func(oldEntry metav1.ManagedFieldsEntry) bool {
			oldEntry.Time = entry.Time
			return oldEntry.Manager == entry.Manager && equality.Semantic.DeepEqual(oldEntry, entry)
		}
		if !slices.ContainsFunc(oldEntries, differsOnlyInTime) {
			return false
		}
	}
	obj.SetManagedFields(oldEntries)
	record, err := e.Encode(obj)
	obj.SetManagedFields(entries)
	return err == nil && bytes.Equal(record.Body, oldBody)
}

// Metadata decodes no more of a record than its object's metadata.
func Metadata(record *sqlstore.Record) (*metav1.ObjectMeta, error) {
	var metadata metav1.ObjectMeta
	if err := json.NewDecoder(bytes.NewReader(record.Body[len(representation.BodyPrefix)-1:])).Decode(&metadata); err != nil {
		return nil, fmt.Errorf("revision %d of %s: %w", record.Revision, record.Resource, err)
	}
	return &metadata, nil
}
