package custom

import (
	"bytes"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A custom object's stored body is like any other, but ends with the apiVersion that it was written in.
// The object stays in that version when the storage version changes.

// Encode returns the stored body and fields of an object, which is in this version.
func (v *Version) Encode(obj *Object) (body []byte, fields map[string]string, err error) {
	storage := v.Definition.Storage
	converted, err := v.Convert(obj, storage)
	if err != nil {
		return nil, nil, err
	}
	if v != storage { // a read of what is stored as it should be sets no defaults
		s, err := storage.structure()
		if err != nil {
			return nil, nil, err
		}
		if err := converted.setDefaults(s); err != nil {
			return nil, nil, err
		}
	}
	if fields, err = storage.fields(converted); err != nil {
		return nil, nil, err
	}
	bare := *converted
	bare.TypeMeta, bare.ResourceVersion = metav1.TypeMeta{}, ""
	text, err := bare.members()
	return append(text, storage.bodySuffix...), fields, err
}

// ForceDecoding returns a body that says the same, but is pruned and defaulted whenever it is read.
func ForceDecoding(body []byte) []byte { return slices.Concat(bytes.TrimSpace(body), []byte(" ")) }

// verbatim returns a body without its suffix, if nothing else keeps it from being this version's JSON.
func (v *Version) verbatim(body []byte, revision int64) (members []byte, isVerbatim bool) {
	d := v.Definition
	isAlike := v == d.Storage || !d.ConvertsByWebhook() && v.schemaHash() == d.Storage.schemaHash()
	members, hasSuffix := bytes.CutSuffix(body, []byte(d.Storage.bodySuffix))
	return members, isAlike && hasSuffix && revision > d.since
}

// Members returns a stored object's JSON in this version, without its kind, its resourceVersion and its last brace.
func (v *Version) Members(body []byte, revision int64) ([]byte, error) {
	if members, isVerbatim := v.verbatim(body, revision); isVerbatim {
		return members, nil
	}
	obj, err := v.Decode(body, revision)
	if err != nil {
		return nil, err
	}
	obj.TypeMeta = metav1.TypeMeta{}
	return obj.members()
}

// Decode returns a stored object in this version, as the present schemas would have it.
func (v *Version) Decode(body []byte, revision int64) (*Object, error) {
	obj := new(Object)
	if err := obj.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	if _, isVerbatim := v.verbatim(body, revision); isVerbatim {
		obj.SetGroupVersionKind(v.Kind)
		return obj, nil
	}
	written := v.Definition.version(obj.GroupVersionKind().Version)
	switch {
	case written == nil && v.Definition.ConvertsByWebhook():
		return nil, apierrors.NewInternalError(fmt.Errorf("%q is stored as %s, which its definition no longer has",
			obj.Name, obj.APIVersion))
	case written == nil:
		written = v.Definition.Storage
	}
	obj.SetGroupVersionKind(written.Kind)
	// The last events of a watch are sent after the definition has changed or gone. They go as they were stored.
	if s, err := written.structure(); err == nil {
		obj.prune(s)
		_ = obj.setDefaults(s) // one that they no longer fit in can still be read, and mended
	} else if !isChanged(err) {
		return nil, err
	}
	return written.Convert(obj, v)
}

func isChanged(err error) bool { return apierrors.IsConflict(err) }
