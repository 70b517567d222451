package authz

import (
	"context"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
)

// writeAuthorizer makes the checks of one write that depend on its objects.
type writeAuthorizer struct {
	*Authorizer
	user    *authn.User
	request Attributes
	// chargedUnits is what this request has taken from an agent's allowance.
	chargedUnits int
}

// WriteAuthorizer returns those checks for a write that has been authorized, or nil if the user needs none.
func (z *Authorizer) WriteAuthorizer(user *authn.User, request *Attributes) resources.WriteAuthorizer {
	if user.IsPrivileged() {
		return nil
	}
	return &writeAuthorizer{Authorizer: z, user: user, request: *request}
}

func (w *writeAuthorizer) as(verb string) *Attributes {
	a := w.request
	a.Verb = verb
	return &a
}

func (w *writeAuthorizer) AuthorizeCreate(ctx context.Context) error {
	return w.Authorize(ctx, w.user, w.as("create"))
}

func (w *writeAuthorizer) AuthorizeWrite(ctx context.Context, obj, old resources.Object) error {
	if w.user.Agent() != nil {
		if err := w.chargeAllowance(obj); err != nil {
			return err
		}
	}
	return w.checkEscalation(ctx, obj, old)
}

// Node tells the NodeRestriction admission plugin who the node is.
func (w *writeAuthorizer) Node() *resources.NodeUser {
	if w.user.NodeName() == "" {
		return nil
	}
	node := &resources.NodeUser{
		Name:             w.user.NodeName(),
		RoleAllows:       func(ctx context.Context) (bool, error) { return w.roleAllows(ctx, &w.request) },
		RoleAllowsCreate: func(ctx context.Context) (bool, error) { return w.roleAllows(ctx, w.as("create")) },
	}
	if agent := w.user.Agent(); agent != nil {
		node.AgentOf = agent.NodeUID
	}
	return node
}

func (w *writeAuthorizer) roleAllows(ctx context.Context, request *Attributes) (bool, error) {
	decision, err := w.decide(ctx, w.user, *request)
	return err == nil && decision.by != nil, err
}
