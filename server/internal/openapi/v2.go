package openapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	gnostic "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"

	"github.com/coracle/coracle/resources"
)

type v2Document struct {
	Swagger     string                            `json:"swagger"`
	Info        info                              `json:"info"`
	Paths       map[string]map[string]v2Operation `json:"paths"`
	Definitions map[string]json.RawMessage        `json:"definitions,omitempty"`
	Schemes     map[string]tokenScheme            `json:"securityDefinitions,omitempty"`
	Security    []map[string][]string             `json:"security,omitempty"`
}

type v2Operation struct {
	operationHead
	Consumes   []string           `json:"consumes"`
	Produces   []string           `json:"produces"`
	Parameters []parameter        `json:"parameters,omitempty"`
	Responses  map[int]v2Response `json:"responses"`
}

type v2Response struct {
	Description string    `json:"description"`
	Schema      schemaRef `json:"schema"`
}

func renderV2(op *operation) v2Operation {
	const refs = "#/definitions/"
	rendered := v2Operation{op.operationHead, op.consumes, op.produces, op.parameters, map[int]v2Response{}}
	if op.body != "" {
		body := parameter{Name: "body", In: "body", Required: op.bodyRequired, Schema: &schemaRef{Ref: refs + op.body}}
		rendered.Parameters = append(rendered.Parameters, body)
	}
	for _, code := range op.replyCodes {
		rendered.Responses[code] = v2Response{http.StatusText(code), refTo(refs, op.reply)}
	}
	return rendered
}

func newV2(served []*resources.Resource) v2Document {
	return v2Document{Swagger: "2.0", Info: newInfo(), Paths: pathsOf(served, renderV2)}
}

func v2JSON(served []*resources.Resource) ([]byte, error) {
	document := newV2(served)
	document.Schemes, document.Security = securitySchemes(), security()
	var err error
	if document.Definitions, err = schemasOf(served, "v2"); err != nil {
		return nil, err
	}
	return json.Marshal(document)
}

// v2Protobuf converts the document in small pieces, because the converter needs
// dozens of times the memory of its input. Protobuf messages merge by concatenation.
func v2Protobuf(served []*resources.Resource) ([]byte, error) {
	definitions, err := schemasOf(served, "v2")
	if err != nil {
		return nil, err
	}
	pieces := []v2Document{newV2(nil)}
	pieces[0].Schemes, pieces[0].Security = securitySchemes(), security()
	for one := range slices.Chunk(served, 1) {
		pieces = append(pieces, newV2(one))
	}
	for _, name := range slices.Sorted(maps.Keys(definitions)) {
		piece := newV2(nil)
		piece.Definitions = map[string]json.RawMessage{name: definitions[name]}
		pieces = append(pieces, piece)
	}
	var whole []byte
	for _, piece := range pieces {
		message, err := piece.parseOrOpaque()
		if err != nil {
			return nil, err
		}
		if whole, err = (proto.MarshalOptions{}).MarshalAppend(whole, message); err != nil {
			return nil, err
		}
	}
	return whole, nil
}

// parseOrOpaque parses a piece. If its one definition is refused, it parses an opaque schema in its place.
func (d *v2Document) parseOrOpaque() (*gnostic.Document, error) {
	message, err := d.parse()
	if err == nil || len(d.Definitions) == 0 {
		return message, err
	}
	for name, schema := range d.Definitions {
		if d.Definitions[name], err = opaque(schema); err != nil {
			return nil, err
		}
	}
	return d.parse()
}

func (d *v2Document) parse() (*gnostic.Document, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	return gnostic.ParseDocument(forYAML(text))
}
