package resources

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/sqlstore"
)

// A stored body is the object's JSON without kind, apiVersion and resourceVersion, and with its metadata
// first. So all three can be put in front of it on the way out, and nothing has to be decoded.
const storedPrefix = `{"metadata":{`

func (r *Resource) key(namespace, name string) sqlstore.Key {
	return sqlstore.Key{Resource: r.storedAs, Namespace: namespace, Name: name}
}

func (f *Representation) marshal(obj Object) ([]byte, error) {
	version := obj.GetResourceVersion()
	obj.SetResourceVersion("")
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // it would make stored markup up to six times larger
	err := encoder.Encode(obj)
	f.withKind(obj).SetResourceVersion(version)
	if err == nil && !bytes.HasPrefix(text.Bytes(), []byte(storedPrefix)) {
		err = fmt.Errorf("the JSON of a %s does not start with its metadata", f.Kind)
	}
	return f.newer.TrimEmpty(bytes.TrimSuffix(text.Bytes(), []byte("\n"))), err
}

// encode takes an object in its stored form.
func (r *Resource) encode(obj Object) (sqlstore.Record, error) {
	body, fields, err := r.bodyAndFields(obj)
	if err != nil {
		return sqlstore.Record{}, err
	}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	for _, tag := range r.tags(obj) {
		if fields == nil {
			fields = map[string]string{}
		}
		fields[string(tag)] = ""
	}
	return sqlstore.Record{
		Key:    r.key(obj.GetNamespace(), obj.GetName()),
		Labels: sqlstore.NewAttributes(obj.GetLabels()), Fields: sqlstore.NewAttributes(fields), Body: body,
	}, nil
}

func (r *Resource) bodyAndFields(obj Object) (body []byte, fields map[string]string, err error) {
	if own, isCustom := obj.(*custom.Object); isCustom {
		return r.custom.Encode(own)
	}
	body, err = r.stored.marshal(obj)
	if definition, isDefinition := obj.(*apiextensionsv1.CustomResourceDefinition); isDefinition && err == nil {
		summary, err := custom.Summarize(definition)
		return body, map[string]string{summaryField: string(summary)}, err
	}
	if scope := scopeOf(obj); scope != "" { // those kinds have no fields to select by
		return body, map[string]string{scopeField: scope}, err
	}
	return body, r.definition.Fields(obj), err
}

// OwnedBy is the tag of each object that has a given owner.
func OwnedBy(owner types.UID) sqlstore.Tag { return sqlstore.SharedTag("owner/" + string(owner)) }

// Blocks is the tag of those among them that hold up its deletion in the foreground.
func Blocks(owner types.UID) sqlstore.Tag { return sqlstore.SharedTag("blocks/" + string(owner)) }

// AwaitsCollector is the tag of each deleted object that has one of the garbage collector's finalizers.
func AwaitsCollector() sqlstore.Tag { return sqlstore.SharedTag("collect") }

// Uses is the tag of each object that uses a given one, as a pod on a node does its claims.
func Uses(used sqlstore.Key) sqlstore.Tag {
	return usesTag(used.Namespace, used.Resource+"/"+used.Name)
}

func usesTag(namespace, used string) sqlstore.Tag {
	return sqlstore.SharedTag("uses/" + namespace + "/" + used)
}

func (r *Resource) tags(obj Object) (tags []sqlstore.Tag) {
	for _, owner := range obj.GetOwnerReferences() {
		if tags = append(tags, OwnedBy(owner.UID)); ptr.Deref(owner.BlockOwnerDeletion, false) {
			tags = append(tags, Blocks(owner.UID))
		}
	}
	if obj.GetDeletionTimestamp() != nil && slices.ContainsFunc(obj.GetFinalizers(), isCollectorFinalizer) {
		tags = append(tags, AwaitsCollector())
	}
	for _, used := range r.definition.Uses(obj) {
		tags = append(tags, usesTag(obj.GetNamespace(), used))
	}
	if r.definition.Claims != nil {
		for _, name := range r.definition.Claims(obj) {
			tags = append(tags, sqlstore.ExclusiveTag(name))
		}
	}
	return tags
}

// MetadataOf decodes no more of a record than its object's metadata.
func MetadataOf(record *sqlstore.Record) (*metav1.ObjectMeta, error) {
	var metadata metav1.ObjectMeta
	if err := json.NewDecoder(bytes.NewReader(record.Body[len(storedPrefix)-1:])).Decode(&metadata); err != nil {
		return nil, fmt.Errorf("revision %d of %s: %w", record.Revision, record.Resource, err)
	}
	return &metadata, nil
}
