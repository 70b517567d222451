package resources

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/internal/document"
)

// The Go types have fields that Kubernetes 1.34 lacks. In a request they are unknown fields like any other, with one exception:
// an object that was stored with one may keep its value, so that it can be read and written back. It may also lose it at any time.

// findOld returns the object that a write replaces, in the request's form, or nil. It is called only if a newer field turns up.
type findOld func() (runtime.Object, error)

func noOld() (runtime.Object, error) { return nil, nil }

func knownOld(old runtime.Object) findOld { return func() (runtime.Object, error) { return old, nil } }

// DecodeUpdate returns the object in the body of an update.
func (r *Registry) DecodeUpdate(ctx context.Context, req *Request, body Body) (Object, error) {
	obj := req.Representation().newObject()
	return obj, req.decodeInto(obj, body, func() (runtime.Object, error) {
		record, err := r.Get(ctx, req)
		if apierrors.IsNotFound(err) || req.damageOf(err) != nil {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return req.Representation().Decode(&record)
	})
}

// decodeBody fills obj, and returns the unknown and duplicate fields.
func (f *Representation) decodeBody(body Body, obj runtime.Object, findOld findOld) (sloppy []error, err error) {
	if body.MediaType == runtime.ContentTypeProtobuf {
		if _, err = document.Decode(body.MediaType, body.Data, obj); err == nil {
			_, err = f.dropNewer(obj, findOld) // Kubernetes reports no unknown field in protobuf
		}
		return nil, err
	}
	text, duplicates, err := document.ToJSON(body.MediaType, body.Data)
	if err != nil {
		return nil, err
	}
	sloppy, err = f.decodeJSON(text, obj, findOld, func(text []byte) ([]error, error) { return document.DecodeJSON(text, obj) })
	return append(duplicates, sloppy...), err
}

// decodeJSON has decode fill obj, and adds the newer fields to the unknown ones that it returns.
func (f *Representation) decodeJSON(text []byte, obj runtime.Object, findOld findOld, decode func([]byte) ([]error, error)) ([]error, error) {
	sloppy, failure := decode(text)
	if failure == nil {
		dropped, err := f.dropNewer(obj, findOld)
		return append(sloppy, unknownFields(append(dropped, f.newer.NullsIn(text)...))...), err
	}
	// An unknown field may have a value of any type. But removing them all would take from an object what it holds.
	rest, removed := f.newer.RemoveFrom(text)
	if len(removed) == 0 {
		return nil, failure
	}
	if old, err := findOld(); err != nil || f.newer.In(old) {
		return nil, cmp.Or(err, failure)
	}
	reflect.ValueOf(obj).Elem().SetZero()
	sloppy, err := decode(rest)
	return append(sloppy, unknownFields(removed)...), err
}

func (f *Representation) dropNewer(obj runtime.Object, findOld findOld) (paths []string, err error) {
	if !f.newer.In(obj) {
		return nil, nil
	}
	old, err := findOld()
	if err != nil {
		return nil, err
	}
	return f.newer.Drop(obj, old), nil
}

func unknownFields(paths []string) (errs []error) {
	for _, path := range paths {
		errs = append(errs, fmt.Errorf("unknown field %q", path))
	}
	return errs
}

// refuseNewer takes the object that an apply has made. An apply fails for any field that the schema lacks, whatever its fieldValidation.
func (f *Representation) refuseNewer(applied []byte, obj, old Object) error {
	if paths := append(f.newer.Drop(obj, old), f.newer.NullsIn(applied)...); len(paths) > 0 {
		return unmergeable(fmt.Errorf(".%s: field not declared in schema", paths[0]))
	}
	return nil
}

// withoutNewer returns two versions of an object as Kubernetes 1.34 would compare them. A client that does not know a newer field
// leaves it out, which must not count as a change to something immutable.
func (f *Representation) withoutNewer(obj, old Object) (_, _ Object) {
	if f.newer.In(old) {
		obj, old = obj.DeepCopyObject().(Object), old.DeepCopyObject().(Object)
		f.newer.Drop(obj, nil)
		f.newer.Drop(old, nil)
	}
	return obj, old
}
