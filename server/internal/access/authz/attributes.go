package authz

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The paths that a join token and an agent's token give access to.
const (
	JoinPath  = "/coracle/join"
	AgentPath = "/coracle/agent"
)

// Attributes say what a request does: a verb, and either a resource or a path.
type Attributes struct {
	Verb                         string
	Group, Resource, Subresource string
	Namespace, Name              string
	// Node is the spec.nodeName that a list or a watch is restricted to, if there is one.
	Node string

	IsPath bool
	Path   string
}

// Everything is what only an administrator of the whole cluster may do.
func Everything() Attributes { return Attributes{Verb: "*", Group: "*", Resource: "*"} }

// ApplyFieldSelector narrows a list or a watch to what its field selector requires. One that does not parse narrows nothing.
func (a *Attributes) ApplyFieldSelector(fieldSelector string) {
	if fieldSelector == "" {
		return
	}
	selector, err := fields.ParseSelector(fieldSelector)
	if err != nil {
		return
	}
	a.Node, _ = selector.RequiresExactMatch("spec.nodeName")
	if a.Name == "" {
		a.Name, _ = selector.RequiresExactMatch("metadata.name")
	}
}

func (a *Attributes) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: a.Group, Resource: a.Resource}
}

func (a *Attributes) isPathRequest(verb, path string) bool {
	return a.IsPath && a.Verb == verb && a.Path == path
}
