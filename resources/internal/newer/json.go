package newer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	kjson "sigs.k8s.io/json"
)

// The functions here are for what a decoded object cannot show: a null, and a value of the wrong type.

// NullsIn returns the paths of the fields that an object's JSON sets to null.
func (f *Fields) NullsIn(text []byte) (paths []string) {
	var tree any
	if !mayHaveNull(text, f.top()) || kjson.UnmarshalCaseSensitivePreserveInts(text, &tree) != nil {
		return nil
	}
	eachNamed(tree, f.top(), "", func(parent map[string]any, name, path string) {
		if parent[name] == nil {
			paths = append(paths, path)
		}
	})
	return paths
}

// mayHaveNull spares nearly every body a second decoding. It looks at the key before each null.
func mayHaveNull(text []byte, members []member) bool {
	for len(members) > 0 {
		before, after, found := bytes.Cut(text, []byte("null"))
		if !found {
			break
		}
		key, isKey := bytes.CutSuffix(bytes.TrimRight(before, ": \t\r\n"), []byte(`"`))
		if isKey && hasName(members, key[bytes.LastIndexByte(key, '"')+1:]) {
			return true
		}
		text = after
	}
	return false
}

func hasName(members []member, name []byte) bool {
	return slices.ContainsFunc(members, func(m member) bool { return m.isNewer() && m.name == string(name) || hasName(m.inner, name) })
}

// RemoveFrom returns an object's JSON without the fields, and their paths. It returns no paths for JSON that it cannot read.
func (f *Fields) RemoveFrom(text []byte) (rest []byte, paths []string) {
	var tree any
	if f.top() == nil || kjson.UnmarshalCaseSensitivePreserveInts(text, &tree) != nil {
		return text, nil
	}
	eachNamed(tree, f.top(), "", func(parent map[string]any, name, path string) {
		delete(parent, name)
		paths = append(paths, path)
	})
	rest, _ = json.Marshal(tree) // it has just been read from JSON
	return rest, paths
}

func eachNamed(tree any, members []member, path string, visit func(parent map[string]any, name, path string)) {
	switch tree := tree.(type) {
	case []any:
		for i, entry := range tree {
			eachNamed(entry, members, fmt.Sprintf("%s[%d]", path, i), visit)
		}
	case map[string]any:
		for _, m := range members {
			switch value, isNamed := tree[m.name]; {
			case m.name == "":
				eachNamed(tree, m.inner, path, visit)
			case !isNamed:
			case m.isNewer():
				visit(tree, m.name, childPath(path, m.name))
			default:
				eachNamed(value, m.inner, childPath(path, m.name), visit)
			}
		}
	}
}

// TrimEmpty takes a newer field that is an empty struct off the end of an object's JSON, in place.
// Go writes such a field although it is not set, as with the status of a CSINode.
func (f *Fields) TrimEmpty(text []byte) []byte {
	for _, m := range f.top() {
		if !m.isNewer() {
			continue
		}
		if rest, found := bytes.CutSuffix(text, []byte(`,"`+m.name+`":{}}`)); found {
			return append(rest, '}')
		}
	}
	return text
}
