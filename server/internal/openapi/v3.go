package openapi

import (
	"encoding/json"
	"net/http"

	gnostic "github.com/google/gnostic-models/openapiv3"
	"google.golang.org/protobuf/proto"

	"github.com/coracle/coracle/resources"
)

type v3Document struct {
	OpenAPI    string                            `json:"openapi"`
	Info       info                              `json:"info"`
	Paths      map[string]map[string]v3Operation `json:"paths"`
	Security   []map[string][]string             `json:"security"`
	Components struct {
		Schemas map[string]json.RawMessage `json:"schemas"`
		Schemes map[string]tokenScheme     `json:"securitySchemes"`
	} `json:"components"`
}

type v3Operation struct {
	operationHead
	Parameters  []parameter    `json:"parameters,omitempty"`
	RequestBody *v3Body        `json:"requestBody,omitempty"`
	Responses   map[int]v3Body `json:"responses"`
}

type v3Body struct {
	Description string               `json:"description,omitempty"`
	Required    bool                 `json:"required,omitempty"`
	Content     map[string]v3Content `json:"content"`
}

type v3Content struct {
	Schema schemaRef `json:"schema"`
}

func contentOf(schemaName string, mediaTypes []string) map[string]v3Content {
	content := map[string]v3Content{}
	for _, mediaType := range mediaTypes {
		content[mediaType] = v3Content{refTo("#/components/schemas/", schemaName)}
	}
	return content
}

func renderV3(op *operation) v3Operation {
	rendered := v3Operation{operationHead: op.operationHead, Responses: map[int]v3Body{}}
	for _, p := range op.parameters {
		p.Schema, p.Type = &schemaRef{Type: p.Type}, ""
		rendered.Parameters = append(rendered.Parameters, p)
	}
	if op.body != "" {
		rendered.RequestBody = &v3Body{Required: op.bodyRequired, Content: contentOf(op.body, op.consumes)}
	}
	for _, code := range op.replyCodes {
		rendered.Responses[code] = v3Body{Description: http.StatusText(code), Content: contentOf(op.reply, op.produces)}
	}
	return rendered
}

func newV3(served []*resources.Resource) (document *v3Document, err error) {
	document = &v3Document{OpenAPI: "3.0.0", Info: newInfo(), Paths: pathsOf(served, renderV3), Security: security()}
	document.Components.Schemes = securitySchemes()
	document.Components.Schemas, err = schemasOf(served, "v3")
	return document, err
}

func v3JSON(served []*resources.Resource) ([]byte, error) {
	document, err := newV3(served)
	if err != nil {
		return nil, err
	}
	return json.Marshal(document)
}

func v3Protobuf(served []*resources.Resource) ([]byte, error) {
	document, err := newV3(served)
	if err != nil {
		return nil, err
	}
	if converted, err := document.toProtobuf(); err == nil {
		return converted, nil
	}
	for _, r := range served {
		schemas := document.Components.Schemas
		if schemas[r.SchemaName()], err = opaque(schemas[r.SchemaName()]); err != nil {
			return nil, err
		}
	}
	return document.toProtobuf()
}

func (d *v3Document) toProtobuf() ([]byte, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	message, err := gnostic.ParseDocument(forYAML(text))
	if err != nil {
		return nil, err
	}
	return proto.Marshal(message)
}
