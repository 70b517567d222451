package representation

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/document"
)

// In a request, the fields that Kubernetes 1.34 lacks are unknown fields like any other, with one exception. An object that was
// stored with one may keep its value, so that it can be read and written back. It may also lose the value at any time.

func (d Decoder) old() (runtime.Object, error) {
	if d.Old == nil {
		return nil, nil
	}
	return d.Old()
}

// unmarshalWithoutNewer has unmarshal fill obj, and adds the newer fields to the unknown ones that it returns.
func (d Decoder) unmarshalWithoutNewer(text []byte, obj runtime.Object, unmarshal func([]byte) ([]error, error)) ([]error, error) {
	fields := d.Kind.newer
	strictErrs, failure := unmarshal(text)
	if failure == nil {
		dropped, err := d.dropNewer(obj)
		return append(strictErrs, document.UnknownFields(append(dropped, fields.NullsIn(text)...))...), err
	}

	// An unknown field may have a value of any type, so try again without the newer fields.
	rest, removed := fields.RemoveFrom(text)
	if len(removed) == 0 {
		return nil, failure
	}
	old, err := d.old()
	if err != nil {
		return nil, err
	}
	if fields.In(old) { // removing them all would take away the values that the stored object has
		return nil, failure
	}
	reflect.ValueOf(obj).Elem().SetZero()
	strictErrs, err = unmarshal(rest)
	return append(strictErrs, document.UnknownFields(removed)...), err
}

func (d Decoder) dropNewer(obj runtime.Object) (paths []string, err error) {
	if !d.Kind.newer.In(obj) {
		return nil, nil
	}
	old, err := d.old()
	if err != nil {
		return nil, err
	}
	return d.Kind.newer.Drop(obj, old), nil
}

// DropNewerFields undoes each use of a newer field in obj that old does not have too. Old may be nil.
func (r *Representation) DropNewerFields(obj, old define.Object) { r.newer.Drop(obj, old) }

// WithoutNewerFields returns two versions of an object as Kubernetes 1.34 would compare them.
// A client that does not know a newer field leaves it out, which must not count as a change to something immutable.
func (r *Representation) WithoutNewerFields(obj, old define.Object) (_, _ define.Object) {
	if r.newer.In(old) {
		obj, old = obj.DeepCopyObject().(define.Object), old.DeepCopyObject().(define.Object)
		r.newer.Drop(obj, nil)
		r.newer.Drop(old, nil)
	}
	return obj, old
}
