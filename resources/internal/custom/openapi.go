package custom

import (
	"encoding/json"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	openapiv2 "k8s.io/apiextensions-apiserver/pkg/controller/openapi/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// SchemaName is the name of a kind's OpenAPI schema, such as com.example.v1.Sensor.
func (v *Version) SchemaName(kind string) string {
	words := strings.Split(v.Kind.Group, ".")
	slices.Reverse(words)
	return strings.Join(append(words, v.Name, kind), ".")
}

// ReferencedSchemas names the built-in schemas that those of a custom kind refer to.
func ReferencedSchemas() []string {
	return []string{metav1.ObjectMeta{}.OpenAPIModelName(), metav1.ListMeta{}.OpenAPIModelName()}
}

// TrackedSchema returns the version's schema as the tracking of fields needs it.
func (v *Version) TrackedSchema() (*spec.Schema, error) {
	s, err := v.structure()
	if err != nil {
		return nil, err
	}
	return v.publish(s.DeepCopy(), "v3"), nil
}

// Schemas returns those of the kind and its list, with their descriptions, for OpenAPI version "v2" or "v3". Nothing of them is kept.
func (v *Version) Schemas(openAPI string) (map[string]json.RawMessage, error) {
	described, err := v.Definition.readSchemas()
	if err != nil {
		return nil, err
	}
	listKind := v.Definition.Summary.Status.AcceptedNames.ListKind
	description := "A list of " + v.Definition.Summary.Spec.Names.Plural + "."
	list := new(spec.Schema).Typed("object", "").WithRequired("items").WithDescription(description)
	list.SetProperty("items", *spec.ArrayProperty(refTo(v.SchemaName(v.Kind.Kind), openAPI)))
	addStandardFields(list, metav1.ListMeta{}.OpenAPIModelName(), openAPI)
	v.addKind(list, listKind)

	texts := map[string]json.RawMessage{}
	for kind, s := range map[string]*spec.Schema{v.Kind.Kind: v.publish(described[v.schemaHash()], openAPI), listKind: list} {
		if texts[v.SchemaName(kind)], err = json.Marshal(s); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// publish may change the schema that it is given.
func (v *Version) publish(s *structuralschema.Structural, openAPI string) *spec.Schema {
	isOpaque := func(s *spec.Schema) bool { // old clients would refuse every field but those named
		keepsUnknown, _ := s.Extensions.GetBool("x-kubernetes-preserve-unknown-fields")
		return keepsUnknown && openAPI == "v2"
	}
	s = s.Unfold()
	if openAPI == "v2" {
		s = openapiv2.ToStructuralOpenAPIV2(s)
	}
	published := s.ToKubeOpenAPI()
	eachSchema(published, func(inner *spec.Schema) {
		isEmbedded, _ := inner.Extensions.GetBool("x-kubernetes-embedded-resource")
		if (isEmbedded || inner == published) && !isOpaque(inner) {
			addStandardFields(inner, metav1.ObjectMeta{}.OpenAPIModelName(), openAPI)
		}
	})
	published.Type = spec.StringOrArray{"object"}
	v.addKind(published, v.Kind.Kind)
	return published
}

func addStandardFields(s *spec.Schema, metadata, openAPI string) {
	s.SetProperty("apiVersion", *spec.StringProperty().WithDescription("The group and version of the object's schema."))
	s.SetProperty("kind", *spec.StringProperty().WithDescription("The kind of the object."))
	s.SetProperty("metadata", *refTo(metadata, openAPI))
}

func refTo(name, openAPI string) *spec.Schema {
	if openAPI == "v2" {
		return spec.RefSchema("#/definitions/" + name)
	}
	return spec.RefSchema("#/components/schemas/" + name)
}

func (v *Version) addKind(s *spec.Schema, kind string) {
	s.AddExtension("x-kubernetes-group-version-kind", []any{map[string]any{"group": v.Kind.Group, "version": v.Name, "kind": kind}})
}
