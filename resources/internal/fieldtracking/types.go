package fieldtracking

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/resources/internal/schemas"
)

// NewTypeConverter loads the schemas of some representations.
func NewTypeConverter(versions []*representation.Representation) (managedfields.TypeConverter, error) {
	models, err := loadModels(versions)
	if err != nil {
		return nil, err
	}
	checked, err := managedfields.NewTypeConverter(models, false)
	if err != nil {
		return nil, err
	}
	converter := structConverter{TypeConverter: checked, samples: map[schema.GroupVersionKind]*typed.TypedValue{}}
	for _, version := range versions {
		if converter.samples[version.GroupVersionKind()], err = checked.ObjectToTyped(untyped(version.Empty())); err != nil {
			return nil, err
		}
	}
	return converter, nil
}

func loadModels(versions []*representation.Representation) (map[string]*spec.Schema, error) {
	models := map[string]*spec.Schema{}
	var builtIn []string
	for _, version := range versions {
		if !version.IsCustom() {
			builtIn = append(builtIn, version.SchemaName())
			continue
		}
		model, err := version.CustomVersion().TrackedSchema()
		if err != nil {
			return nil, err
		}
		models[version.SchemaName()] = model
		builtIn = append(builtIn, custom.ReferencedSchemas()...)
	}
	texts, err := schemas.LoadWithNewerFields("v3", builtIn...)
	if err != nil {
		return nil, err
	}
	for name, text := range texts {
		if models[name] != nil {
			continue
		}
		models[name] = new(spec.Schema)
		if err := json.Unmarshal(text, models[name]); err != nil {
			return nil, err
		}
	}
	return models, nil
}

// untyped returns a custom object as maps, and any other as it is.
func untyped(obj runtime.Object) runtime.Object {
	if customObject, isCustom := obj.(*custom.Object); isCustom {
		if fields, err := customObject.Untyped(); err == nil {
			return fields
		}
	}
	return obj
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
	//nolint:staticcheck // it is deprecated as needless, but see above
	return typed.AsTypedUnvalidated(fields, sample.Schema(), sample.TypeRef()), nil
}
