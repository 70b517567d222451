package access

import (
	"context"

	"github.com/coracle/coracle/resources"
)

// warden makes the checks of one write that depend on its objects.
type warden struct {
	*Service
	user    *User
	request Attributes
}

// WriteAuthorizer returns those checks for a write that has been authorized, or nil if the user needs none.
func (c *Service) WriteAuthorizer(user *User, request *Attributes) resources.WriteAuthorizer {
	if user.isMaster {
		return nil
	}
	return &warden{c, user, *request}
}

func (w *warden) as(verb string) *Attributes {
	a := w.request
	a.Verb = verb
	return &a
}

func (w *warden) MayCreate(ctx context.Context) error {
	return w.Authorize(ctx, w.user, w.as("create"))
}

func (w *warden) MayWrite(ctx context.Context, obj, old resources.Object) error {
	if w.user.node != "" {
		if err := w.confineNode(ctx, obj, old); err != nil {
			return err
		}
	}
	if w.user.agent != nil {
		if err := w.confineAgent(obj, old); err != nil {
			return err
		}
		if err := w.chargeAllowance(obj); err != nil {
			return err
		}
	}
	return w.checkEscalation(ctx, obj, old)
}
