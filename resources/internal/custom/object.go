// Package custom gives the objects of a CustomResourceDefinition their rules, through the upstream schema packages.
//
// A Definition holds only a summary. Its schemas are read from the store and compiled when a request needs them,
// without their descriptions. Those used last are kept, up to 8,000 schema nodes in all.
//
// Each version has rules of its own. So a write stays in its version through the pipeline, and is converted only to be stored.
// A stored body is sent without decoding if it is in the version that was asked for and is newer than the definition.
// Any other is pruned and defaulted on the way out.
//
// Everything here is safe for concurrent use, except an Object.
package custom

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/document"
)

// Object is a custom object. Its metadata is typed, as that of any other is, so the one pipeline serves both.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// Content is every other top-level field. Whole numbers are int64.
	Content map[string]any

	// strictErrs are the repeated fields of its JSON and the unknown ones in its metadata, until Coerce reports them.
	strictErrs []error
}

// DeepCopyObject returns a copy that shares nothing.
func (o *Object) DeepCopyObject() runtime.Object {
	return &Object{TypeMeta: o.TypeMeta, ObjectMeta: *o.DeepCopy(), Content: runtime.DeepCopyJSON(o.Content)}
}

// UnmarshalJSON needs no schema.
func (o *Object) UnmarshalJSON(text []byte) error {
	var fields map[string]any
	strictErrs, err := kjson.UnmarshalStrict(text, &fields, kjson.DisallowDuplicateFields)
	if err != nil {
		return err
	}
	metadata, _, unknown, err := objectmeta.GetObjectMetaWithOptions(fields, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return fmt.Errorf("metadata: %w", err)
	}
	*o = Object{Content: fields, strictErrs: append(strictErrs, document.UnknownFields(unknown)...)}
	if metadata != nil {
		o.ObjectMeta = *metadata
	}
	var kindErr, versionErr error
	o.Kind, _, kindErr = unstructured.NestedString(fields, "kind")
	o.APIVersion, _, versionErr = unstructured.NestedString(fields, "apiVersion")
	for _, name := range []string{"kind", "apiVersion", "metadata"} {
		delete(fields, name)
	}
	return errors.Join(kindErr, versionErr)
}

// MarshalJSON gives the whole object.
func (o *Object) MarshalJSON() ([]byte, error) {
	text, err := o.members()
	return append(text, '}'), err
}

// members is the object's JSON without its last brace.
func (o *Object) members() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	var err error
	add := func(before string, value any) {
		if err != nil {
			return
		}
		text.WriteString(before)
		err = encoder.Encode(value)
		if err == nil {
			text.Truncate(text.Len() - 1) // the line end
		}
	}
	if o.Kind == "" {
		add(`{"metadata":`, &o.ObjectMeta)
	} else {
		add(`{"kind":`, o.Kind)
		add(`,"apiVersion":`, o.APIVersion)
		add(`,"metadata":`, &o.ObjectMeta)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Content)) {
		add(",", name)
		add(":", o.Content[name])
	}
	return text.Bytes(), err
}

// validatedFields returns the object with as much of its metadata as a schema can speak of. It shares the content.
func (o *Object) validatedFields() map[string]any {
	metadata := map[string]any{}
	for name, value := range map[string]string{"name": o.Name, "generateName": o.GenerateName} {
		if value != "" {
			metadata[name] = value
		}
	}
	return o.with(metadata)
}

func (o *Object) with(metadata map[string]any) map[string]any {
	fields := map[string]any{"kind": o.Kind, "apiVersion": o.APIVersion, "metadata": metadata}
	maps.Copy(fields, o.Content)
	return fields
}

// Untyped returns the whole object as maps, which share its content.
func (o *Object) Untyped() (*unstructured.Unstructured, error) {
	metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&o.ObjectMeta)
	return &unstructured.Unstructured{Object: o.with(metadata)}, err
}

// copyField removes the field if from has none.
func (o *Object) copyField(name string, from map[string]any) {
	if value, has := from[name]; !has {
		delete(o.Content, name)
	} else if o.Content == nil {
		o.Content = map[string]any{name: value}
	} else {
		o.Content[name] = value
	}
}
