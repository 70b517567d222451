package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// JSONPath leads to a value in JSON, by names (strings) and indexes (ints).
type JSONPath []any

// String returns the path as in spec.ports[0].port.
func (p JSONPath) String() string {
	var text strings.Builder
	for _, step := range p {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&text, "[%d]", index)
		} else {
			fmt.Fprintf(&text, ".%s", step)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// WalkJSON visits every value inside another, in a fixed order.
func WalkJSON(value any, at JSONPath, visit func(JSONPath, any)) {
	enter := func(step, inner any) {
		next := append(slices.Clone(at), step)
		visit(next, inner)
		WalkJSON(inner, next, visit)
	}
	fields, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		enter(name, fields[name])
	}
	list, _ := value.([]any)
	for i, inner := range list {
		enter(i, inner)
	}
}
