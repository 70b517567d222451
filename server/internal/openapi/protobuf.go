package openapi

import (
	"encoding/json"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// forYAML escapes the characters that JSON allows and the converter to protobuf, which reads YAML, does not.
func forYAML(text []byte) []byte {
	return regexp.MustCompile(`[\x{7f}-\x{9f}\x{fffe}\x{ffff}]`).ReplaceAllFunc(text, func(character []byte) []byte {
		r, _ := utf8.DecodeRune(character)
		return fmt.Appendf(nil, `\u%04x`, r)
	})
}

// opaque returns a schema that allows any object. It replaces a user's schema that the converter refuses,
// so that the rest are served.
func opaque(schema json.RawMessage) (json.RawMessage, error) {
	var kept struct {
		Type  string          `json:"type"`
		Kinds json.RawMessage `json:"x-kubernetes-group-version-kind,omitempty"`
	}
	if err := json.Unmarshal(schema, &kept); err != nil {
		return nil, err
	}
	return json.Marshal(kept)
}
