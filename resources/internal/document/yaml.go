package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// FromYAML converts a YAML body to JSON within the limits, and returns any duplicate keys.
func FromYAML(body []byte) (text []byte, duplicates []error, err error) {
	if body, err = toUTF8(body); err != nil {
		return nil, nil, err
	}
	if json.Valid(body) { // as most applies are, and the YAML parser takes a hundred times the memory
		return body, nil, checkJSON(body)
	}
	if err := checkYAML(body); err != nil {
		return nil, nil, err
	}
	if text, err = yaml.YAMLToJSONStrict(body); err != nil {
		duplicates = []error{err}
		text, err = yaml.YAMLToJSON(body)
	}
	if err != nil {
		return nil, nil, Malformed(err)
	}
	return text, duplicates, CheckShape(text)
}

// checkYAML looks at the tree before any alias is expanded. The converter reads
// only the first document, so a second one is refused rather than dropped.
func checkYAML(body []byte) error {
	// The parser cannot be stopped halfway, so what it could build is bounded first.
	marks := 0
	for _, mark := range []string{",", ":", "?", "[", "{", "- ", "-\t", "-\r", "-\n"} {
		marks += bytes.Count(body, []byte(mark))
	}
	if marks > maxValues {
		return TooLarge("the YAML has more than the limit of %d commas, colons, dashes and brackets; send it as JSON", maxValues)
	}
	decoder := yamlv3.NewDecoder(bytes.NewReader(body))
	for index := 0; ; index++ {
		var document yamlv3.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return Malformed(err)
		}
		root := document.Content[0]
		if index > 0 && root.ShortTag() != "!!null" {
			return malformed("it holds several YAML documents; send each in a request of its own")
		}
		if err := new(expansion).add(root, 0); err != nil {
			return err
		}
	}
}

// expansion measures a tree as it would be with its aliases written out, and stops at the first limit.
type expansion struct{ values, bytes int }

func (e *expansion) add(node *yamlv3.Node, depth int) error {
	if node.Kind == yamlv3.AliasNode {
		node = node.Alias
	}
	e.values++
	e.bytes += len(node.Value)
	switch {
	case depth > MaxDepth:
		return TooDeep()
	case e.values > 2*maxValues || e.bytes > MaxBytes: // keys count as values here
		return TooLarge("with its aliases expanded, the YAML exceeds the limit of %d values or %d bytes", maxValues, MaxBytes)
	case len(node.Content) > 2*maxEntries:
		return tooManyEntries()
	case node.Tag == "!!binary" && !isBinaryText(node):
		return malformed("a !!binary value is not UTF-8 text; bytes go in base64, without the tag")
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// isBinaryText reports whether a !!binary value survives as the string that the converter makes of it.
func isBinaryText(node *yamlv3.Node) bool {
	var decoded string
	return node.Decode(&decoded) == nil && utf8.ValidString(decoded)
}
