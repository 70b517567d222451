package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"sort"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
)

const repeatedKey = "a key appears twice in one map; is a --- missing, or do keys such as 1.1 and 1.10 need quotes?"

// section is the text of one YAML document.
type section struct {
	text []byte
	line int
}

func (p *parser) readYAML(text []byte) *fileError {
	for s := range sections(text) {
		if fatal := p.addSection(s); fatal != nil {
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

func (p *parser) addSection(s section) *fileError {
	converted, repeated, err := convert(s.text)
	if err != nil {
		return s.explain(err)
	}
	if json.Valid(s.text) {
		return p.addJSON(converted, s.line)
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal(s.text, &root); err != nil {
		return s.explain(err)
	}
	keys := keyCheck{names: map[string]string{}}
	keys.visit(&root)
	if keys.repeated == nil && len(repeated) > 0 {
		keys.repeated = keys.repeatedMerge
	}
	if keys.repeated != nil {
		p.skipDocument(s.lineOf(keys.repeated), repeatedKey)
		return nil
	}
	if keys.renamed != nil && p.renamedKeyLine == 0 {
		p.renamedKeyLine = s.lineOf(keys.renamed)
	}
	var marker string
	if len(keys.merges) > 0 {
		var hidden []byte
		var ok bool
		hidden, marker, ok = hideMerges(s.text, keys.merges)
		if !ok {
			return &fileError{s.line, "a merge key is not written as a plain <<"}
		}
		if converted, repeated, err = convert(hidden); err != nil {
			return s.explain(err)
		}
	}
	if len(repeated) > 0 {
		p.skipDocument(s.line, repeatedKey)
		return nil
	}
	value, fatal := p.decodeJSON(converted, s.line)
	if fatal != nil || value == nil {
		return fatal
	}
	if marker != "" {
		resolveMerges(value, marker)
	}
	return p.add(value, s.line, schema.GroupVersionKind{})
}

func (s section) lineOf(node *yamlv3.Node) int { return s.line + node.Line - 1 }

// explain keeps the parser's fixed wording and drops whatever it quotes.
func (s section) explain(err error) *fileError {
	if apierrors.IsRequestEntityTooLargeError(err) {
		return &fileError{s.line, err.Error()}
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
	if at := regexp.MustCompile(`(?m)^ *[\t\x{a0}]|:\x{a0}`).FindIndex(s.text); at != nil { // neither shows in an editor
		text += fmt.Sprintf("; line %d has a tab or a no-break space in place of a space", s.line+countLines(s.text[:at[0]]))
	}
	return &fileError{s.line + cmp.Or(s.linesToFail(err), line) - 1, "the YAML is malformed: " + text}
}

// linesToFail returns how many lines it takes to get an error, or zero if finding out would take long.
// The parser often names only the line on which the enclosing map starts, or none.
func (s section) linesToFail(failure error) int {
	const maxBytes = 256 << 10
	if len(s.text) > maxBytes {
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
