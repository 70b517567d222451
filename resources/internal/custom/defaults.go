package custom

import (
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"

	"github.com/coracle/coracle/resources/internal/document"
)

// setDefaults sets none if they would not fit in an object, as a large default in each entry of a long list does not.
func (o *Object) setDefaults(s *structuralschema.Structural) error {
	budget := byteBudget(document.MaxBytes)
	budget.subtractDefaults(o.Content, s)
	if budget < 0 {
		return document.TooLarge("the schema's defaults would take the object past the limit of %d bytes", document.MaxBytes)
	}
	defaulting.Default(o.Content, s)
	for _, name := range []string{"kind", "apiVersion", "metadata"} {
		delete(o.Content, name) // which a schema may give defaults
	}
	return nil
}

// byteBudget is some bytes of JSON. Once it is below zero, nothing more is counted.
type byteBudget int

func (a *byteBudget) subtractDefaults(value any, s *structuralschema.Structural) {
	if s == nil || *a < 0 {
		return
	}
	if value == nil && s.Default.Object != nil {
		value = s.Default.Object
		a.subtract(value)
	}
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range s.Properties {
			a.subtractDefaults(value[name], &inner)
		}
		if s.AdditionalProperties != nil {
			for _, inner := range value {
				a.subtractDefaults(inner, s.AdditionalProperties.Structural)
			}
		}
	case []any:
		for _, inner := range value {
			a.subtractDefaults(inner, s.Items)
		}
	}
}

func (a *byteBudget) subtract(value any) {
	const minBytesPerValue = document.MaxBytes / 200_000 // which is the limit on the values in an object
	*a -= minBytesPerValue
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			*a -= byteBudget(len(name))
			a.subtract(inner)
		}
	case []any:
		for _, inner := range value {
			a.subtract(inner)
		}
	case string:
		*a -= byteBudget(len(value))
	}
}
