package wire

import (
	"bytes"
	"encoding/json"

	"sigs.k8s.io/yaml"
)

// listText lays a list out as compact JSON, indented JSON or YAML.
type listText struct {
	Format
	reply  *Reply
	opened bool
	items  int
}

// members returns the members of head without the braces around them.
func (t *listText) members(head *listHead) ([]byte, error) {
	text, err := json.Marshal(head)
	if err == nil {
		text, err = t.restyle(text, 0)
	}
	if err != nil || t.Encoding == YAML {
		return text, err
	}
	return bytes.TrimSuffix(text[1:len(text)-1], []byte("\n")), nil
}

// pick chooses punctuation for the layout.
func (t *listText) pick(compact, indented, inYAML string) string {
	switch {
	case t.Encoding == YAML:
		return inYAML
	case t.Indent:
		return indented
	}
	return compact
}

func (t *listText) open(head *listHead, itemsField string) error {
	t.opened = true
	members, err := t.members(head)
	opening := t.pick("{", "{", "") + string(members) + t.pick(`,"`+itemsField+`":[`, ",\n  \""+itemsField+`": [`, itemsField+":")
	t.reply.Body = append(t.reply.Body, opening...)
	return err
}

func (t *listText) add(appendItem func([]byte) ([]byte, error)) error {
	body := t.reply.Body
	if t.items++; t.items > 1 {
		body = append(body, t.pick(",", ",", "")...)
	}
	body = append(body, t.pick("", "\n    ", "\n")...)
	start := len(body)
	body, err := appendItem(body)
	if err != nil {
		return err
	}
	var styled []byte
	switch {
	case t.Encoding == YAML:
		styled, err = yaml.JSONToYAML(append(append([]byte("["), body[start:]...), ']'))
		body = append(body[:start], bytes.TrimSuffix(styled, []byte("\n"))...)
	case t.Indent:
		var text bytes.Buffer
		err = json.Indent(&text, body[start:], "    ", "  ")
		body = append(body[:start], text.Bytes()...)
	}
	if t.reply.Body = body; err != nil {
		return err
	}
	return t.reply.Spill()
}

func (t *listText) close(trailer *listHead) error {
	closing := t.pick("]", "\n  ]", "\n")
	if t.items == 0 {
		closing = t.pick("]", "]", " []\n")
	}
	if trailer != nil {
		members, err := t.members(trailer)
		if err != nil {
			return err
		}
		closing += t.pick(",", ",", "") + string(members)
	}
	t.reply.Body = append(append(t.reply.Body, closing...), t.pick("}\n", "\n}\n", "")...)
	return nil
}
