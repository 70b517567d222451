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

func (w *writeAuthorizer) MayCreate(ctx context.Context) error {
	return w.Authorize(ctx, w.user, w.as("create"))
}

func (w *writeAuthorizer) MayWrite(ctx context.Context, obj, old resources.Object) error {
	if w.user.NodeName() != "" {
		if err := w.confineNode(ctx, obj, old); err != nil {
			return err
		}
	}
	if w.user.Agent() != nil {
		if err := w.confineAgent(obj, old); err != nil {
			return err
		}
		if err := w.chargeAllowance(obj); err != nil {
			return err
		}
	}
	return w.checkEscalation(ctx, obj, old)
}
