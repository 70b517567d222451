package resources

import (
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/schemas"
)

func (r *Resource) newTypeConverter() (managedfields.TypeConverter, error) {
	texts, err := schemas.Load("v3", r.SchemaName())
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
	converter, err := managedfields.NewTypeConverter(models, false)
	if err != nil {
		return nil, err
	}
	sample, err := converter.ObjectToTyped(r.New())
	return structConverter{converter, sample}, err
}

// structConverter leaves out the library's walk that checks a Go struct against the schema generated
// from that very struct, which is half the cost of tracking. An apply's untyped object is still checked.
type structConverter struct {
	managedfields.TypeConverter
	sample *typed.TypedValue
}

func (c structConverter) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if _, isUntyped := obj.(runtime.Unstructured); isUntyped {
		return c.TypeConverter.ObjectToTyped(obj, options...)
	}
	fields, err := value.NewValueReflect(obj)
	if err != nil {
		return nil, err
	}
	return typed.AsTypedUnvalidated(fields, c.sample.Schema(), c.sample.TypeRef()), nil //nolint:staticcheck // deprecated as needless, but see above
}

func (r *Resource) newFieldManager(
	types func() (managedfields.TypeConverter, error), sub define.Subresource[Object],
) (*managedfields.FieldManager, error) {
	converter, err := types()
	if err != nil {
		return nil, err
	}
	// A writer never comes to own the fields that its way of writing leaves alone.
	kept := fieldpath.NewSet()
	for _, name := range sub.Update.Keeps {
		kept.Insert(fieldpath.MakePathOrDie(name))
	}
	ignored := map[fieldpath.APIVersion]fieldpath.Filter{}
	if !kept.Empty() {
		ignored[fieldpath.APIVersion(r.GroupVersion.String())] = fieldpath.NewExcludeSetFilter(kept)
	}
	s := oneKindScheme{r}
	return managedfields.NewDefaultFieldManager(converter, s, s, s, r.groupVersionKind(), r.GroupVersion, sub.Name, ignored)
}

// oneKindScheme is what the field manager needs of a runtime.Scheme, for a single kind.
type oneKindScheme struct{ resource *Resource }

func (s oneKindScheme) New(schema.GroupVersionKind) (runtime.Object, error) {
	return s.resource.New(), nil
}

func (s oneKindScheme) Default(obj runtime.Object) { s.resource.definition.Default(obj.(Object)) }

func (s oneKindScheme) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	kind := s.resource.groupVersionKind()
	if version, ok := target.(schema.GroupVersion); !ok || version != kind.GroupVersion() {
		return nil, runtime.NewNotRegisteredGVKErrForTarget("coracle", kind, target)
	}
	fields, ok := in.(*unstructured.Unstructured)
	if !ok {
		return in, nil
	}
	obj := s.resource.New()
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(fields.Object, obj)
}

func (oneKindScheme) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (oneKindScheme) ConvertFieldLabel(schema.GroupVersionKind, string, string) (label, value string, err error) {
	return "", "", errors.ErrUnsupported
}
