package manifest

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
)

// keyCheck finds the keys of a YAML document that the API's converter would silently rename, drop or merge.
// The tree only tells where keys are. All values come from the converter, and from the text as it was written.
type keyCheck struct {
	// repeated is the first key that has the same name in JSON as an earlier one of its map, as 1.10 has with 1.1.
	repeated *yamlv3.Node
	// renamed is the first key whose name in JSON is not what the text says.
	renamed *yamlv3.Node
	// merges are the << keys in the order of the text, and repeatedMerge is the first that is not alone in its map.
	merges        []*yamlv3.Node
	repeatedMerge *yamlv3.Node
	names         map[string]string
}

func (c *keyCheck) visit(node *yamlv3.Node) {
	seen, hasMerge := map[string]bool{}, false
	for i, child := range node.Content {
		switch {
		case node.Kind != yamlv3.MappingNode || i%2 == 1:
			c.visit(child)
		case child.ShortTag() == "!!merge":
			if hasMerge && c.repeatedMerge == nil {
				c.repeatedMerge = child
			}
			c.merges = append(c.merges, child)
			hasMerge = true
		default:
			name := c.nameOf(child)
			if seen[name] && c.repeated == nil {
				c.repeated = child
			}
			if name != child.Value && child.Kind == yamlv3.ScalarNode && c.renamed == nil {
				c.renamed = child
			}
			seen[name] = true
		}
	}
}

// nameOf asks the converter about each key that it may take for a number or a boolean.
func (c *keyCheck) nameOf(key *yamlv3.Node) string {
	if key.Kind == yamlv3.AliasNode {
		key = key.Alias
	}
	spelled, isPlain := key.Value, key.Style == 0
	isOldBoolean := isPlain && slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(spelled))
	switch {
	case key.ShortTag() == "!!str" && !isOldBoolean:
		return key.Value
	case !isPlain:
		spelled = key.ShortTag() + " " + strconv.Quote(key.Value)
	}
	if _, isKnown := c.names[spelled]; !isKnown {
		c.names[spelled] = key.Value
		var object map[string]int
		if converted, _, err := convert([]byte(spelled + ": 0")); err == nil && json.Unmarshal(converted, &object) == nil {
			for name := range object {
				c.names[spelled] = name
			}
		}
	}
	return c.names[spelled]
}

// hideMerges turns each << into an ordinary key, made of the marker and a number, and changes no other byte.
// The converter would let a merge override the keys before it, and would report each override as a repeated key.
func hideMerges(text []byte, merges []*yamlv3.Node) (hidden []byte, marker string, ok bool) {
	mergeKey := regexp.MustCompile(`^(?:!\S*\s+)?(?:<<|"<<"|'<<')`)
	marker = rand.Text()[:12]
	line, column, offset, copied := 1, 1, 0, 0
	for number, key := range merges {
		for offset < len(text) && (line < key.Line || column < key.Column) {
			r, size := utf8.DecodeRune(text[offset:])
			offset, column = offset+size, column+1
			if strings.ContainsRune("\n\u0085\u2028\u2029", r) { // as the parser counts lines
				line, column = line+1, 1
			}
		}
		found := mergeKey.Find(text[offset:])
		if found == nil {
			return nil, "", false
		}
		hidden = strconv.AppendQuote(append(hidden, text[copied:offset]...), marker+strconv.Itoa(number))
		copied = offset + len(found)
	}
	return append(hidden, text[copied:]...), marker, true
}

// resolveMerges does what the hidden keys stand for: a map's own keys win, and then those of the maps that are named first.
func resolveMerges(value any, marker string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			resolveMerges(item, marker)
		}
	case map[string]any:
		for _, inner := range value {
			resolveMerges(inner, marker)
		}
		for _, key := range slices.Collect(maps.Keys(value)) {
			if strings.HasPrefix(key, marker) {
				mergeInto(value, value[key])
				delete(value, key)
			}
		}
	}
}

func mergeInto(object map[string]any, merged any) {
	switch merged := merged.(type) {
	case []any:
		for _, one := range merged {
			mergeInto(object, one)
		}
	case map[string]any:
		for key, value := range merged {
			if _, isSet := object[key]; !isSet {
				object[key] = value
			}
		}
	}
}
