package record

import (
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Attributes are the labels or the selectable fields of a record, as ",key=value,key=value,".
// In that form a selector is matched without parsing, and SQL can skip most rows by a substring.
type Attributes string

// NewAttributes encodes a set. Its keys must hold no comma and no equals sign.
func NewAttributes(set map[string]string) Attributes {
	if len(set) == 0 {
		return ""
	}
	text := []byte{','}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		text = append(append(text, key...), '=')
		text = append(append(text, url.QueryEscape(set[key])...), ',')
	}
	return Attributes(text)
}

// Lookup returns the value under key, and whether there is one. It is a binary search, since the text is sorted by key.
func (a Attributes) Lookup(key string) (string, bool) {
	for rest := string(a); len(rest) > 1; { // rest always starts and ends with a comma
		start := strings.LastIndexByte(rest[:len(rest)/2], ',')
		entry, _, _ := strings.Cut(rest[start+1:], ",")
		switch name, escaped, _ := strings.Cut(entry, "="); {
		case key < name:
			rest = rest[:start+1]
		case key > name:
			rest = rest[start+1+len(entry):]
		default:
			value, err := url.QueryUnescape(escaped)
			return value, err == nil
		}
	}
	return "", false
}

// Get returns the value under key, or "".
func (a Attributes) Get(key string) string {
	value, _ := a.Lookup(key)
	return value
}

// All yields each key with its value, in the order of the keys.
func (a Attributes) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for entry := range strings.SplitSeq(strings.Trim(string(a), ","), ",") {
			key, escaped, isEntry := strings.Cut(entry, "=")
			value, _ := url.QueryUnescape(escaped) // NewAttributes escaped it
			if isEntry && !yield(key, value) {
				return
			}
		}
	}
}

// Map decodes the whole set.
func (a Attributes) Map() map[string]string { return maps.Collect(a.All()) }

// Has reports whether there is a value under key.
func (a Attributes) Has(key string) bool {
	_, found := a.Lookup(key)
	return found
}
