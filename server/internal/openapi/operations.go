package openapi

import (
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
)

// operation is one method on one path, in terms that both versions of OpenAPI can express.
type operation struct {
	operationHead
	path, method string
	parameters   []parameter
	// body and reply name schemas. A reply without one is text.
	body, reply  string
	bodyRequired bool
	consumes     []string
	produces     []string
	replyCodes   []int
}

// operationHead is the part of an operation that reads the same in both versions.
type operationHead struct {
	ID          string                  `json:"operationId"`
	Description string                  `json:"description"`
	Tags        []string                `json:"tags"`
	Action      string                  `json:"x-kubernetes-action"`
	Kind        metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

type parameter struct {
	Name        string `json:"name"`
	In          string `json:"in"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required,omitempty"`
	// Version 2 has the type here, and version 3 in the schema.
	Type   string     `json:"type,omitempty"`
	Schema *schemaRef `json:"schema,omitempty"`
}

type schemaRef struct {
	Type string `json:"type,omitempty"`
	Ref  string `json:"$ref,omitempty"`
}

func refTo(prefix, schemaName string) schemaRef {
	if schemaName == "" {
		return schemaRef{Type: "string"}
	}
	return schemaRef{Ref: prefix + schemaName}
}

func operationsOf(r *resources.Resource) (all []operation) {
	root, scope := "/"+Path(r.GroupVersion), ""
	if r.Namespaced {
		scope = "/namespaces/{namespace}"
	}
	add := func(verb, path, subresource string) {
		if slices.Contains(r.Verbs(subresource), strings.TrimSuffix(verb, "-all")) {
			all = append(all, newOperation(r, verb, root+path, subresource))
		}
	}
	collection := scope + "/" + r.Plural
	for _, verb := range []string{"list", "create", "deletecollection"} {
		add(verb, collection, "")
	}
	for _, subresource := range append([]string{""}, r.Subresources...) {
		path := strings.TrimSuffix(collection+"/{name}/"+subresource, "/")
		for _, verb := range []string{"get", "update", "patch", "delete", "create"} {
			if verb != "create" || subresource != "" {
				add(verb, path, subresource)
			}
			if r.TakesPath(subresource) {
				add(verb, path+"/{path}", subresource)
			}
		}
	}
	add("watch-all", "/watch"+collection, "")
	add("watch", "/watch"+collection+"/{name}", "")
	if r.Namespaced {
		add("list", "/"+r.Plural, "")
		add("watch-all", "/watch/"+r.Plural, "")
	}
	return all
}

func newOperation(r *resources.Resource, verb, path, subresource string) operation {
	encodings := []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf}
	representation := r.RepresentationOf(subresource)
	streams := []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf + ";stream=watch"}
	if representation.NoProtobuf {
		encodings, streams = encodings[:2], streams[:1]
	}
	op := operation{
		path: path, method: "get", reply: representation.SchemaName(),
		consumes: encodings, produces: encodings, replyCodes: []int{http.StatusOK},
	}
	// The operation ids are those of Kubernetes, from which client generators take their method names.
	idVerb := verb
	idSuffix := capitalize(subresource)
	var summary string
	op.Action = verb
	switch verb {
	case "get":
		idVerb = "read"
		summary = "Reads one " + r.Kind
	case "list":
		op.reply = r.ListSchemaName()
		op.parameters = watchParameters()
		summary = "Lists or watches " + r.Plural
	case "watch", "watch-all":
		op.reply = metav1.WatchEvent{}.OpenAPIModelName()
		op.parameters = watchParameters()
		op.produces = streams
		summary = "Watches one " + r.Kind
		if verb == "watch-all" {
			op.Action = "watchlist"
			idVerb = "watch"
			idSuffix = "List"
			summary = "Watches " + r.Plural
		}
	case "create":
		op.method = "post"
		op.Action = "post"
		op.body = representation.SchemaName()
		summary = "Creates one " + r.Kind
	case "update":
		op.method = "put"
		op.Action = "put"
		op.body = representation.SchemaName()
		idVerb = "replace"
		summary = "Replaces one " + r.Kind
	case "patch":
		op.method = "patch"
		op.body = metav1.Patch{}.OpenAPIModelName()
		summary = "Patches one " + r.Kind
		op.parameters = []parameter{query("force", "boolean", "Makes an apply take over the fields that it conflicts on.")}
		op.consumes = []string{
			string(types.JSONPatchType), string(types.MergePatchType),
			string(types.StrategicMergePatchType), string(types.ApplyYAMLPatchType),
		}
		if representation.IsCustom() {
			op.consumes = slices.Delete(op.consumes, 2, 3)
		}
	case "delete":
		op.method = "delete"
		op.parameters = deleteParameters()
		summary = "Deletes one " + r.Kind
	case "deletecollection":
		op.method = "delete"
		op.parameters = append(deleteParameters(), listParameters()...)
		idVerb = "delete"
		summary = "Deletes " + r.Plural
	}
	if op.body != "" {
		op.bodyRequired = true
		op.parameters = append(writeParameters(), op.parameters...)
		op.replyCodes = []int{http.StatusOK, http.StatusCreated}
	}
	if op.method == "delete" {
		op.body = metav1.DeleteOptions{}.OpenAPIModelName()
		op.reply = metav1.Status{}.OpenAPIModelName()
	}
	if subresource != "" {
		summary += " through its " + subresource + " subresource"
	}
	switch {
	case r.IsAction(subresource):
		op.reply = metav1.Status{}.OpenAPIModelName()
		summary = "Posts one " + representation.Kind + " to a " + r.Kind
	case r.IsReview(subresource):
		summary = "Answers one " + representation.Kind + ", and stores nothing"
	case r.TakesPath(subresource):
		op.Action = "connect"
		idVerb = "connect"
		summary = "Passes a request on to a " + r.Kind
		op.parameters = nil
		op.produces = []string{"*/*"}
	case r.IsConnect(subresource):
		op.parameters = logParameters()
		op.produces = []string{"text/plain"}
		summary = "Reads a container's output from its node"
	}
	if r.IsConnect(subresource) {
		op.body = ""
		op.bodyRequired = false
		op.reply = ""
		op.replyCodes = []int{http.StatusOK}
	}
	if strings.HasSuffix(path, "{path}") {
		idSuffix += "WithPath"
	}
	op.Description = summary + "."
	op.Kind = metav1.GroupVersionKind(representation.GroupVersion.WithKind(representation.Kind))
	op.name(r, idVerb, idSuffix)
	return op
}

// name fills in what follows from the resource and the path.
func (op *operation) name(r *resources.Resource, idVerb, idSuffix string) {
	group := "core"
	if r.GroupVersion.Group != "" {
		isSeparator := func(r rune) bool { return r == '.' || r == '-' }
		words := strings.FieldsFunc(strings.TrimSuffix(r.GroupVersion.Group, ".k8s.io"), isSeparator)
		group = words[0]
		for _, word := range words[1:] {
			group += capitalize(word)
		}
	}
	op.Tags = []string{group + "_" + r.GroupVersion.Version}
	op.ID = idVerb + capitalize(group) + capitalize(r.GroupVersion.Version)
	if op.Action == "connect" {
		op.ID += capitalize(op.method)
	}
	if op.Action == "deletecollection" {
		op.ID += "Collection"
	}
	switch {
	case strings.Contains(op.path, "{namespace}"):
		op.ID += "Namespaced"
	case r.Namespaced:
		idSuffix += "ForAllNamespaces"
	}
	op.ID += r.Kind + idSuffix
	for _, name := range []string{"name", "namespace", "path"} {
		if strings.Contains(op.path, "{"+name+"}") {
			op.parameters = append(op.parameters, parameter{Name: name, In: "path", Type: "string", Required: true})
		}
	}
}

func capitalize(word string) string {
	if word == "" {
		return ""
	}
	return strings.ToUpper(word[:1]) + word[1:]
}

// pathsOf lays out the operations of some resources by path and method.
func pathsOf[T any](served []*resources.Resource, render func(*operation) T) map[string]map[string]T {
	paths := map[string]map[string]T{}
	for _, resource := range served {
		for _, op := range operationsOf(resource) {
			if paths[op.path] == nil {
				paths[op.path] = map[string]T{}
			}
			paths[op.path][op.method] = render(&op)
		}
	}
	return paths
}
