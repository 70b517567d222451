package custom

import (
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"

	"github.com/coracle/coracle/resources/internal/document"
)

// setDefaults sets none if they would not fit in an object, as a large default in each entry of a long list does not.
func (o *Object) setDefaults(s *structuralschema.Structural) error {
	room := allowance(document.MaxBytes)
	if room.spendOnDefaults(o.Content, s); room < 0 {
		return document.TooLarge("the schema's defaults would take the object past the limit of %d bytes", document.MaxBytes)
	}
	defaulting.Default(o.Content, s)
	for _, name := range []string{"kind", "apiVersion", "metadata"} {
		delete(o.Content, name) // which a schema may give defaults
	}
	return nil
}

// allowance is some bytes of JSON. Once it is below zero, nothing more is counted.
type allowance int

func (a *allowance) spendOnDefaults(value any, s *structuralschema.Structural) {
	if s == nil || *a < 0 {
		return
	}
	if value == nil && s.Default.Object != nil {
		value = s.Default.Object
		a.spendOn(value)
	}
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range s.Properties {
			a.spendOnDefaults(value[name], &inner)
		}
		if s.AdditionalProperties != nil {
			for _, inner := range value {
				a.spendOnDefaults(inner, s.AdditionalProperties.Structural)
			}
		}
	case []any:
		for _, inner := range value {
			a.spendOnDefaults(inner, s.Items)
		}
	}
}

func (a *allowance) spendOn(value any) {
	const least = document.MaxBytes / 200_000 // which is the limit on the values in an object
	switch *a -= least; value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			*a -= allowance(len(name))
			a.spendOn(inner)
		}
	case []any:
		for _, inner := range value {
			a.spendOn(inner)
		}
	case string:
		*a -= allowance(len(value))
	}
}
