package access

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Attributes say what a request does: a verb, and either a resource or a path.
type Attributes struct {
	Verb                         string
	Group, Resource, Subresource string
	Namespace, Name              string
	// Node is the spec.nodeName that a list or a watch is confined to, if there is one.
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
	if selector, err := fields.ParseSelector(fieldSelector); err == nil {
		if a.Node, _ = selector.RequiresExactMatch("spec.nodeName"); a.Name == "" {
			a.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
}

func (a *Attributes) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: a.Group, Resource: a.Resource}
}

// Authorize is the one step that every request passes. It fails with a Forbidden Status.
func (c *Service) Authorize(ctx context.Context, user *User, a *Attributes) error {
	if user.isMaster {
		return nil
	}
	if verdict, err := c.decide(ctx, user, *a); err != nil || verdict.isAllowed {
		return err
	}
	return forbidden(user, a)
}

type verdict struct {
	isAllowed bool
	// by is the binding that allows it, or nil if that follows from who the user is.
	by *binding
}

// decide judges an old name as the present one. A group that has been dropped may also be named itself, as old roles do.
func (c *Service) decide(ctx context.Context, user *User, a Attributes) (v verdict, err error) {
	if user.isMaster {
		return verdict{isAllowed: true}, nil
	}
	if user.join != nil {
		return verdict{isAllowed: a.isCall("post", JoinPath)}, nil
	}
	if user.agent != nil && a.isCall("get", AgentPath) {
		return verdict{isAllowed: true}, nil
	}
	if present, isOld := c.oldNames[a.groupResource()]; isOld {
		if present.Group != a.Group {
			if v.by, err = c.findBinding(ctx, user, &a); err != nil || v.by != nil {
				return verdict{v.by != nil, v.by}, err
			}
		}
		a.Group, a.Resource = present.Group, present.Resource
	}
	v.by, err = c.findBinding(ctx, user, &a)
	if v.isAllowed = v.by != nil; !v.isAllowed && err == nil && user.node != "" {
		v.isAllowed, err = c.nodeMay(ctx, user.node, &a)
	}
	return v, err
}

func forbidden(user *User, a *Attributes) error {
	if a.IsPath {
		return apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf("user %.512q cannot %.32s path %.256q", user.Username, a.Verb, a.Path))
	}
	resource, scope := a.Resource, "at the cluster scope"
	if a.Subresource != "" {
		resource += "/" + a.Subresource
	}
	if a.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %.253q", a.Namespace)
	}
	return apierrors.NewForbidden(a.groupResource(), a.Name,
		fmt.Errorf("User %.512q cannot %s resource %.256q in API group %.253q %s", user.Username, a.Verb, resource, a.Group, scope)) // tools parse this form
}
