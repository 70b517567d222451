package wire

import (
	"bytes"
	"encoding/json"

	"sigs.k8s.io/yaml"
)

// textListWriter lays a list out as compact JSON, indented JSON or YAML.
type textListWriter struct {
	Format
	reply  *Reply
	opened bool
	items  int
}

// members returns the members of head without the braces around them.
func (t *textListWriter) members(head *listHead) ([]byte, error) {
	text, err := json.Marshal(head)
	if err != nil {
		return nil, err
	}
	text, err = t.reformat(text, 0)
	if err != nil || t.Encoding == YAML {
		return text, err
	}
	return bytes.TrimSuffix(text[1:len(text)-1], []byte("\n")), nil
}

// punctuation returns the one of three texts that suits the format.
func (t *textListWriter) punctuation(compact, indented, inYAML string) string {
	switch {
	case t.Encoding == YAML:
		return inYAML
	case t.Indent:
		return indented
	}
	return compact
}

func (t *textListWriter) open(head *listHead, itemsField string) error {
	t.opened = true
	members, err := t.members(head)
	opening := t.punctuation("{", "{", "") + string(members) +
		t.punctuation(`,"`+itemsField+`":[`, ",\n  \""+itemsField+`": [`, itemsField+":")
	t.reply.Body = append(t.reply.Body, opening...)
	return err
}

func (t *textListWriter) add(appendItem func([]byte) ([]byte, error)) error {
	body := t.reply.Body
	t.items++
	if t.items > 1 {
		body = append(body, t.punctuation(",", ",", "")...)
	}
	body = append(body, t.punctuation("", "\n    ", "\n")...)
	start := len(body)
	body, err := appendItem(body)
	if err != nil {
		return err
	}
	var converted []byte
	switch {
	case t.Encoding == YAML:
		converted, err = yaml.JSONToYAML(append(append([]byte("["), body[start:]...), ']'))
		body = append(body[:start], bytes.TrimSuffix(converted, []byte("\n"))...)
	case t.Indent:
		var text bytes.Buffer
		err = json.Indent(&text, body[start:], "    ", "  ")
		body = append(body[:start], text.Bytes()...)
	}
	t.reply.Body = body
	if err != nil {
		return err
	}
	return t.reply.FlushIfLarge()
}

func (t *textListWriter) close(trailer *listHead) error {
	closing := t.punctuation("]", "\n  ]", "\n")
	if t.items == 0 {
		closing = t.punctuation("]", "]", " []\n")
	}
	if trailer != nil {
		members, err := t.members(trailer)
		if err != nil {
			return err
		}
		closing += t.punctuation(",", ",", "") + string(members)
	}
	t.reply.Body = append(append(t.reply.Body, closing...), t.punctuation("}\n", "\n}\n", "")...)
	return nil
}
