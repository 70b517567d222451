package newer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
)

// RemoveFromSchema returns the OpenAPI schema of a model without its newer fields and enum values.
func RemoveFromSchema(model string, text []byte) ([]byte, error) {
	fields, enums := fieldsOf(model), enumValuesOf(model)
	if fields == nil && enums == nil {
		return text, nil
	}
	var schema spec.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, fmt.Errorf("schema %s: %w", model, err)
	}
	for _, name := range fields {
		delete(schema.Properties, name)
	}
	schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return slices.Contains(fields, name) })
	for _, enum := range enums {
		name, value, _ := strings.Cut(enum, "=")
		property := schema.Properties[name]
		property.Enum = slices.DeleteFunc(property.Enum, func(allowed any) bool { return allowed == value })
		// The description ends with a line for each value.
		lines := slices.DeleteFunc(strings.Split(property.Description, "\n"), func(line string) bool {
			return strings.HasPrefix(line, fmt.Sprintf(" - `%q`", value))
		})
		property.Description = strings.Join(lines, "\n")
		schema.Properties[name] = property
	}
	return json.Marshal(schema)
}
