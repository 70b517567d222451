package fieldtracking

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/representation"
)

// scheme is what the field manager of one endpoint needs of a runtime.Scheme.
type scheme struct {
	kind     *representation.Representation
	versions []*representation.Representation
}

func (s scheme) New(schema.GroupVersionKind) (runtime.Object, error) { return s.kind.Empty(), nil }

func (s scheme) Default(obj runtime.Object) { s.kind.SetDefaults(obj.(define.Object)) }

// find falls back on the group, because the library converts by way of the endpoint's version in the object's group.
func (s scheme) find(version schema.GroupVersion) *representation.Representation {
	i := slices.IndexFunc(s.versions, func(r *representation.Representation) bool { return r.GroupVersion == version })
	if i < 0 && version.Version == s.kind.GroupVersion.Version {
		i = slices.IndexFunc(s.versions, func(r *representation.Representation) bool { return r.GroupVersion.Group == version.Group })
	}
	if i < 0 {
		return nil
	}
	return s.versions[i]
}

func (s scheme) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	kind := in.GetObjectKind().GroupVersionKind()
	version, _ := target.(schema.GroupVersion)
	from, to := s.find(kind.GroupVersion()), s.find(version)
	if from == nil || to == nil {
		return nil, runtime.NewNotRegisteredGVKErrForTarget("coracle", kind, target)
	}
	obj := in.(define.Object)
	if fields, ok := in.(*unstructured.Unstructured); ok {
		obj = from.Empty()
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields.Object, obj); err != nil {
			return nil, err
		}
	}
	if from == to {
		return obj, nil
	}
	return from.Convert(obj, to)
}

func (scheme) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (scheme) ConvertFieldLabel(schema.GroupVersionKind, string, string) (label, value string, err error) {
	return "", "", errors.ErrUnsupported
}
