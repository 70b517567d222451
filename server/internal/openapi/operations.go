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
	// body and reply name schemas.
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

func query(name, valueType, description string) parameter {
	return parameter{Name: name, In: "query", Type: valueType, Description: description}
}

func listParameters() []parameter {
	return []parameter{
		query("labelSelector", "string", "Keeps the objects whose labels match."),
		query("fieldSelector", "string", "Keeps the objects whose fields match."),
		query("limit", "integer", "The most objects in one page."),
		query("continue", "string", "The token from the page before."),
		query("resourceVersion", "string", "The version to list at, or to watch from."),
		query("resourceVersionMatch", "string", "Exact or NotOlderThan."),
	}
}

func watchParameters() []parameter {
	return append(listParameters(),
		query("watch", "boolean", "Streams changes instead of listing."),
		query("allowWatchBookmarks", "boolean", "Asks for BOOKMARK events."),
		query("sendInitialEvents", "boolean", "Starts a watch with an ADDED event for each object."),
		query("timeoutSeconds", "integer", "Ends a watch after this long."))
}

func dryRunParameter() parameter {
	return query("dryRun", "string", "With All, checks the request and stores nothing.")
}

func writeParameters() []parameter {
	return []parameter{
		dryRunParameter(),
		query("fieldManager", "string", "The name under which the written fields are tracked."),
		query("fieldValidation", "string", "What to do about unknown and duplicate fields: Ignore, Warn or Strict."),
	}
}

func deleteParameters() []parameter {
	return []parameter{
		dryRunParameter(),
		query("gracePeriodSeconds", "integer", "How long the object is given to shut down."),
		query("propagationPolicy", "string", "What happens to its dependents: Background, Foreground or Orphan."),
	}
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
		for _, verb := range []string{"get", "update", "patch", "delete"} {
			add(verb, strings.TrimSuffix(collection+"/{name}/"+subresource, "/"), subresource)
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
	op := operation{
		path: path, method: "get", reply: r.SchemaName(), consumes: encodings, produces: encodings, replyCodes: []int{http.StatusOK},
	}
	// The operation ids are those of Kubernetes, from which client generators take their method names.
	idVerb, idSuffix, does := verb, capitalize(subresource), ""
	op.Action = verb
	switch verb {
	case "get":
		idVerb, does = "read", "Reads one "+r.Kind
	case "list":
		op.reply, op.parameters, does = r.SchemaName()+"List", watchParameters(), "Lists or watches "+r.Plural
	case "watch", "watch-all":
		op.reply, op.parameters = metav1.WatchEvent{}.OpenAPIModelName(), watchParameters()
		op.produces, does = []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf + ";stream=watch"}, "Watches one "+r.Kind
		if verb == "watch-all" {
			op.Action, idVerb, idSuffix, does = "watchlist", "watch", "List", "Watches "+r.Plural
		}
	case "create":
		op.method, op.Action, op.body, does = "post", "post", r.SchemaName(), "Creates one "+r.Kind
	case "update":
		op.method, op.Action, op.body, idVerb, does = "put", "put", r.SchemaName(), "replace", "Replaces one "+r.Kind
	case "patch":
		op.method, op.body, does = "patch", metav1.Patch{}.OpenAPIModelName(), "Patches one "+r.Kind
		op.parameters = []parameter{query("force", "boolean", "Makes an apply take over the fields that it conflicts on.")}
		op.consumes = []string{
			string(types.JSONPatchType), string(types.MergePatchType), string(types.StrategicMergePatchType), string(types.ApplyYAMLPatchType),
		}
	case "delete":
		op.method, op.parameters, does = "delete", deleteParameters(), "Deletes one "+r.Kind
	case "deletecollection":
		op.method, op.parameters, idVerb, does = "delete", append(deleteParameters(), listParameters()...), "delete", "Deletes "+r.Plural
	}
	if op.bodyRequired = op.body != ""; op.bodyRequired {
		op.parameters, op.replyCodes = append(writeParameters(), op.parameters...), []int{http.StatusOK, http.StatusCreated}
	}
	if op.method == "delete" {
		op.body, op.reply = metav1.DeleteOptions{}.OpenAPIModelName(), metav1.Status{}.OpenAPIModelName()
	}
	if subresource != "" {
		does += " through its " + subresource + " subresource"
	}
	op.Description = does + "."
	op.name(r, idVerb, idSuffix)
	return op
}

// name fills in what follows from the resource and the path.
func (op *operation) name(r *resources.Resource, idVerb, idSuffix string) {
	group := "core"
	if r.GroupVersion.Group != "" {
		words := strings.Split(strings.TrimSuffix(r.GroupVersion.Group, ".k8s.io"), ".")
		group = words[0]
		for _, word := range words[1:] {
			group += capitalize(word)
		}
	}
	op.Tags = []string{group + "_" + r.GroupVersion.Version}
	op.Kind = metav1.GroupVersionKind{Group: r.GroupVersion.Group, Version: r.GroupVersion.Version, Kind: r.Kind}
	op.ID = idVerb + capitalize(group) + capitalize(r.GroupVersion.Version)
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
	for _, name := range []string{"name", "namespace"} {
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
