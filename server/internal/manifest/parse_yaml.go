package manifest

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources"
)

// section is the text of one YAML document.
type section struct {
	text []byte
	line int
}

func (p *parser) readYAML(text []byte) *flaw {
	for s := range sections(text) {
		converted, fatal := s.toJSON()
		if fatal == nil {
			fatal = p.addJSON(converted, s.line)
		}
		if fatal != nil {
			return fatal
		}
	}
	return nil
}

// sections cuts a stream at its markers, which no scalar may hold, so that each document is held to the limits
// before it is parsed. A section starts at its first content, and so leaves out directives.
func sections(text []byte) iter.Seq[section] {
	return func(yield func(section) bool) {
		var start, startLine, offset, number int
		for line := range bytes.Lines(text) {
			number++
			rest, isMarker := cutMarker(line)
			if isMarker && startLine != 0 {
				if !yield(section{text[start:offset], startLine}) {
					return
				}
				startLine = 0
			}
			if first := bytes.TrimSpace(rest); startLine == 0 && len(first) > 0 && first[0] != '#' && !isDirective(line) {
				start, startLine = offset, number
			}
			offset += len(line)
		}
		if startLine != 0 {
			yield(section{text[start:], startLine})
		}
	}
}

func cutMarker(line []byte) (rest []byte, found bool) {
	for _, marker := range []string{"---", "..."} {
		if rest, ok := bytes.CutPrefix(line, []byte(marker)); ok && (len(rest) == 0 || strings.IndexByte(" \t\n", rest[0]) >= 0) {
			return rest, true
		}
	}
	return line, false
}

func isDirective(line []byte) bool {
	return bytes.HasPrefix(line, []byte("%YAML")) || bytes.HasPrefix(line, []byte("%TAG"))
}

func convert(text []byte) (converted []byte, repeated []error, err error) {
	return resources.Body{MediaType: runtime.ContentTypeYAML, Data: text}.JSON()
}

func (s section) toJSON() ([]byte, *flaw) {
	converted, repeated, err := convert(s.text)
	if err != nil {
		return nil, s.explain(err)
	}
	if len(repeated) == 0 {
		return converted, nil
	}
	var root yamlv3.Node
	if err = yamlv3.Unmarshal(s.text, &root); err == nil {
		if key := mergeFirst(&root); key != nil {
			return nil, &flaw{s.line + key.Line - 1, "a key appears twice in one map; is a --- missing?"}
		}
		if converted, err = yamlv3.Marshal(&root); err == nil {
			converted, _, err = convert(converted)
		}
	}
	if err != nil {
		return nil, &flaw{s.line, "the merge keys of the document cannot be resolved"}
	}
	return converted, nil
}

// mergeFirst moves each << to the front of its map, since the converter lets it override the keys before it.
// It stops at a key that is truly repeated, and returns that.
func mergeFirst(node *yamlv3.Node) (repeated *yamlv3.Node) {
	seen := map[string]bool{}
	for i := 0; node.Kind == yamlv3.MappingNode && i < len(node.Content); i += 2 {
		key := node.Content[i]
		if seen[key.Value] {
			return key
		}
		if seen[key.Value] = true; key.ShortTag() == "!!merge" {
			node.Content = slices.Concat(node.Content[i:i+2], node.Content[:i], node.Content[i+2:])
		}
	}
	for _, child := range node.Content {
		if repeated = mergeFirst(child); repeated != nil {
			return repeated
		}
	}
	return nil
}

// explain keeps the parser's fixed wording and drops whatever it quotes.
func (s section) explain(err error) *flaw {
	if apierrors.IsRequestEntityTooLargeError(err) {
		return &flaw{s.line, err.Error()}
	}
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "the body cannot be decoded: "), "yaml: ")
	line := 1
	if rest, ok := strings.CutPrefix(text, "line "); ok {
		var number string
		number, text, _ = strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
	} else if quote := strings.IndexAny(text, "'`\":!"); quote >= 0 {
		text = strings.TrimSpace(text[:quote])
	}
	return &flaw{s.line + cmp.Or(s.linesToFail(err), line) - 1, "the YAML is malformed: " + text}
}

// linesToFail returns how many lines it takes to get an error, or zero if finding out would take long.
// The parser often names only the line on which the enclosing map starts, or none.
func (s section) linesToFail(failure error) int {
	const mostBytes = 256 << 10
	if len(s.text) > mostBytes {
		return 0
	}
	var ends []int
	end := 0
	for line := range bytes.Lines(s.text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, _, err := convert(s.text[:ends[i]])
		return err != nil && err.Error() == failure.Error()
	})
}
