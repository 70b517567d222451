package api

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/server/e2e"
)

func isWithin(path, parent string) bool {
	return path == parent || strings.HasPrefix(path, parent+".") || strings.HasPrefix(path, parent+"[")
}

// withValueAt returns a copy of a value with a replacement at a path. A nil replacement removes what is there.
func withValueAt(value any, at e2e.JSONPath, replacement any) any {
	if len(at) == 0 {
		return runtime.DeepCopyJSONValue(replacement)
	}
	if name, ok := at[0].(string); ok {
		fields := map[string]any{}
		old, _ := value.(map[string]any)
		maps.Copy(fields, old)
		fields[name] = withValueAt(fields[name], at[1:], replacement)
		if fields[name] == nil {
			delete(fields, name)
		}
		return fields
	}
	list, _ := value.([]any)
	list, index := slices.Clone(list), at[0].(int)
	if index >= len(list) {
		return value
	}
	list[index] = withValueAt(list[index], at[1:], replacement)
	return slices.DeleteFunc(list, func(entry any) bool { return entry == nil })
}

// spoiled is a replacement for a value, and its name in the recorded answers.
type spoiled struct {
	name  string
	value any
}

func spoiledAs(values ...any) (all []spoiled) {
	for _, value := range values {
		all = append(all, spoiled{strings.ReplaceAll(string(e2e.Must(json.Marshal(value))), " | ", " "), value})
	}
	return all
}

// wrongValues returns the usual ways of getting a value wrong.
func wrongValues(value any) []spoiled {
	all := []spoiled{{"absent", nil}}
	switch value := value.(type) {
	case string:
		all = append(all, spoiledAs("", "other", "Bad value!", "/../a")...)
		all = append(all, spoiled{"long", strings.Repeat("a", 254)})
	case float64:
		all = append(all, spoiledAs(-1.0, 0.0, value+1, 2147483647.0)...)
	case bool:
		all = append(all, spoiledAs(!value)...)
	case []any:
		if len(value) > 0 {
			all = append(all, spoiled{"repeated", append(slices.Clone(value), value[0])})
		}
	case map[string]any:
		if len(value) > 0 {
			first := value[slices.Min(slices.Collect(maps.Keys(value)))]
			all = append(all, spoiled{"{}", map[string]any{}}, spoiled{"bad key", withValueAt(value, e2e.JSONPath{"Bad key!"}, first)})
		}
	}
	return all
}
