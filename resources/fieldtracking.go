package resources

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/schemas"
)

func newTypeConverter(forms ...*Representation) (managedfields.TypeConverter, error) {
	var names []string
	for _, form := range forms {
		if form.custom == nil {
			names = append(names, form.SchemaName())
		} else {
			names = append(names, custom.Referred()...)
		}
	}
	texts, err := schemas.LoadWhole("v3", names...)
	if err != nil {
		return nil, err
	}
	models := map[string]*spec.Schema{}
	for name, text := range texts {
		models[name] = new(spec.Schema)
		if err := json.Unmarshal(text, models[name]); err != nil {
			return nil, err
		}
	}
	for _, form := range forms {
		if form.custom != nil {
			if models[form.schemaName], err = form.custom.TrackedSchema(); err != nil {
				return nil, err
			}
		}
	}
	converter := structConverter{samples: map[schema.GroupVersionKind]*typed.TypedValue{}}
	if converter.TypeConverter, err = managedfields.NewTypeConverter(models, false); err != nil {
		return nil, err
	}
	for _, form := range forms {
		if converter.samples[form.groupVersionKind()], err = converter.TypeConverter.ObjectToTyped(untyped(form.empty())); err != nil {
			return nil, err
		}
	}
	return converter, nil
}

// untyped returns a custom object as maps, and any other as it is.
func untyped(obj runtime.Object) runtime.Object {
	if own, isCustom := obj.(*custom.Object); isCustom {
		if fields, err := own.Untyped(); err == nil {
			return fields
		}
	}
	return obj
}

func fieldPath(names []string) (path fieldpath.Path) {
	for _, name := range names {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	return path
}

// structConverter leaves out the library's walk that checks a Go struct against the schema generated
// from that very struct, which is half the cost of tracking. An apply's untyped object is still checked.
type structConverter struct {
	managedfields.TypeConverter
	samples map[schema.GroupVersionKind]*typed.TypedValue
}

func (c structConverter) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	obj = untyped(obj)
	if _, isUntyped := obj.(runtime.Unstructured); isUntyped {
		return c.TypeConverter.ObjectToTyped(obj, options...)
	}
	fields, err := value.NewValueReflect(obj)
	if err != nil {
		return nil, err
	}
	sample := c.samples[obj.GetObjectKind().GroupVersionKind()]
	return typed.AsTypedUnvalidated(fields, sample.Schema(), sample.TypeRef()), nil //nolint:staticcheck // deprecated as needless, but see above
}

// classScheme is what the field manager of one resource needs of a runtime.Scheme.
// It converts between equivalent resources, since each manager's fields are in the version that it wrote.
type classScheme struct {
	own     *Resource
	members []*Resource
}

func (s classScheme) newFieldManager(
	types func() (managedfields.TypeConverter, error), sub define.Subresource[Object],
) (*managedfields.FieldManager, error) {
	converter, err := types()
	if err != nil {
		return nil, err
	}
	// A writer never comes to own the fields that its way of writing leaves alone.
	kept := fieldpath.NewSet()
	for _, dotted := range sub.Update.Keeps {
		kept.Insert(fieldPath(strings.Split(dotted, ".")))
	}
	ignored := map[fieldpath.APIVersion]fieldpath.Filter{}
	if !kept.Empty() {
		for _, member := range s.members {
			ignored[fieldpath.APIVersion(member.GroupVersion.String())] = fieldpath.NewExcludeSetFilter(kept)
		}
	}
	return managedfields.NewDefaultFieldManager(converter, s, s, s, s.own.groupVersionKind(), s.own.GroupVersion, sub.Name, ignored)
}

func (s classScheme) New(schema.GroupVersionKind) (runtime.Object, error) { return s.own.empty(), nil }

func (s classScheme) Default(obj runtime.Object) { s.own.setDefaults(obj.(Object)) }

// member falls back on the group, because the library goes by way of the own version in the object's group.
func (s classScheme) member(version schema.GroupVersion) *Resource {
	i := slices.IndexFunc(s.members, func(r *Resource) bool { return r.GroupVersion == version })
	if i < 0 && version.Version == s.own.GroupVersion.Version {
		i = slices.IndexFunc(s.members, func(r *Resource) bool { return r.GroupVersion.Group == version.Group })
	}
	if i < 0 {
		return nil
	}
	return s.members[i]
}

func (s classScheme) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	kind := in.GetObjectKind().GroupVersionKind()
	version, _ := target.(schema.GroupVersion)
	from, to := s.member(kind.GroupVersion()), s.member(version)
	if from == nil || to == nil {
		return nil, runtime.NewNotRegisteredGVKErrForTarget("coracle", kind, target)
	}
	obj := in.(Object)
	if fields, ok := in.(*unstructured.Unstructured); ok {
		obj = from.empty()
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields.Object, obj); err != nil {
			return nil, err
		}
	}
	if from == to {
		return obj, nil
	}
	return from.convert(obj, to)
}

func (classScheme) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (classScheme) ConvertFieldLabel(schema.GroupVersionKind, string, string) (label, value string, err error) {
	return "", "", errors.ErrUnsupported
}
