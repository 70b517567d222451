package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources"
)

// document is one object as a file has it.
type document struct {
	file            string
	line            int
	kind            schema.GroupVersionKind
	namespace, name string
	json            []byte
}

// fileError is something wrong with a file. Its text never quotes the file, which may hold a Secret.
type fileError struct {
	line int // zero for the file as a whole
	text string
}

// content is what a file holds. One with bad syntax has no documents, since it may have been cut anywhere.
type content struct {
	documents []*document
	fileError *fileError // the first
	bytes     int        // of the documents
	// minRoomNeeded, if set, says that the documents did not fit, and need at least this many bytes.
	minRoomNeeded int
	// renamedKeyLine is that of the first key that YAML takes for a number or a boolean, and so spells another way.
	renamedKeyLine int
}

// parser collects a file's content, in at most room bytes.
type parser struct {
	content
	file string
	room int
}

func parse(file string, data []byte, room int) content {
	p := &parser{file: file, room: room}
	read := p.readYAML
	if strings.EqualFold(path.Ext(file), ".json") {
		read = p.readJSON
	}
	text, fatal := toText(data)
	if fatal == nil {
		fatal = read(text)
	}
	if fatal != nil {
		return content{fileError: fatal, minRoomNeeded: p.minRoomNeeded}
	}
	return p.content
}

// toText returns UTF-8 whose lines end in a line feed. Files that were joined have byte-order marks inside.
func toText(data []byte) ([]byte, *fileError) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &fileError{1, "the text is neither UTF-8 nor UTF-16"}
	}
	for _, end := range []string{"\r\n", "\r", "\n\ufeff"} {
		if bytes.Contains(text, []byte(end)) {
			text = bytes.ReplaceAll(text, []byte(end), []byte("\n"))
		}
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return text, &fileError{number, "the text is neither UTF-8 nor UTF-16 with a byte-order mark"}
		}
	}
	return text, nil
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

func (p *parser) readJSON(text []byte) *fileError {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for line, counted := 1, 0; ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return jsonError(text[counted:], line, int(decoder.InputOffset())-counted)
		}
		start := int(decoder.InputOffset()) - len(value)
		line += countLines(text[counted:start])
		counted = start
		if _, _, err := (resources.Body{MediaType: runtime.ContentTypeJSON, Data: value}).JSON(); err != nil {
			return &fileError{line, err.Error()}
		}
		if fatal := p.addJSON(value, line); fatal != nil {
			return fatal
		}
	}
}

// jsonError places the error in the value that starts at an offset. A stream's own offsets leave out the space between values.
func jsonError(text []byte, firstLine, offset int) *fileError {
	text = bytes.TrimRight(text, " \t\n")
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[offset:], new(json.RawMessage))); ok {
		offset += max(int(syntax.Offset)-1, 0)
	}
	return &fileError{firstLine + countLines(text[:offset]), "the JSON is malformed or cut short"}
}

// skipDocument records an error that leaves the rest of the file usable.
func (p *parser) skipDocument(line int, text string) {
	p.fileError = cmp.Or(p.fileError, &fileError{line, text})
}

func (p *parser) decodeJSON(text []byte, line int) (value any, fatal *fileError) {
	switch repeated, err := kjson.UnmarshalStrict(text, &value, kjson.DisallowDuplicateFields); {
	case err != nil:
		return nil, &fileError{line, "a number in the document is out of range"}
	case len(repeated) > 0:
		p.skipDocument(line, "a key appears twice in one map of the document")
		return nil, nil
	}
	return value, nil
}

func (p *parser) addJSON(text []byte, line int) *fileError {
	value, fatal := p.decodeJSON(text, line)
	if fatal != nil || value == nil {
		return fatal
	}
	return p.add(value, line, schema.GroupVersionKind{})
}

// add takes an object, an array or a List. The items of a typed list may leave out the kind that it implies.
func (p *parser) add(value any, line int, implied schema.GroupVersionKind) *fileError {
	items, isList := value.([]any)
	fields, _ := value.(map[string]any)
	obj := unstructured.Unstructured{Object: fields}
	kind := obj.GroupVersionKind()
	if itemKind, ok := strings.CutSuffix(obj.GetKind(), "List"); ok {
		items, isList = fields["items"].([]any)
		kind.Kind = itemKind
	}
	if isList {
		for _, item := range items {
			if fatal := p.add(item, line, kind); fatal != nil {
				return fatal
			}
		}
		return nil
	}
	if fields != nil && implied.Kind != "" {
		obj.SetAPIVersion(cmp.Or(obj.GetAPIVersion(), implied.GroupVersion().String()))
		obj.SetKind(cmp.Or(obj.GetKind(), implied.Kind))
	}
	return p.addObject(&obj, line)
}

func (p *parser) addObject(obj *unstructured.Unstructured, line int) *fileError {
	d := &document{file: p.file, line: line, kind: obj.GroupVersionKind(), namespace: obj.GetNamespace(), name: obj.GetName()}
	if d.kind.Version == "" || d.kind.Kind == "" || d.name == "" {
		p.skipDocument(line, "a document needs an apiVersion, a kind and a metadata.name, each as text")
		return nil
	}
	// A namespace such as 2024 or no, which YAML does not take for text, must not come to mean default.
	namespace, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "namespace")
	if namespace != nil && namespace != d.namespace {
		p.skipDocument(line, "metadata.namespace is not text; put it in quotes")
		return nil
	}
	var err error
	if d.json, err = encode(obj); err != nil {
		return &fileError{line, "the document cannot be written as JSON"}
	}
	const overhead = 1024 // what is kept about each object, which also bounds their number
	p.bytes += len(d.json) + overhead
	if p.bytes > p.room {
		p.minRoomNeeded = p.room + 1
		return &fileError{line, fmt.Sprintf("the objects of all files are past the limit of %d bytes", maxTotalBytes)}
	}
	p.documents = append(p.documents, d)
	return nil
}

func encode(obj *unstructured.Unstructured) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // it would take markup past the size limit
	err := encoder.Encode(obj.Object)
	return text.Bytes(), err
}
