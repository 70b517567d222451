package access

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/coracle/coracle/resources"
)

// warden makes the checks of one write that depend on its objects.
type warden struct {
	*Control
	user    *User
	request Attributes
}

// WriteAuthorizer returns those checks for a write that has been authorized, or nil if the user needs none.
func (c *Control) WriteAuthorizer(user *User, request *Attributes) resources.WriteAuthorizer {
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
	}
	switch obj := obj.(type) {
	case *rbacv1.Role:
		return w.checkRole(ctx, obj, old, obj.Rules)
	case *rbacv1.ClusterRole:
		return w.checkClusterRole(ctx, obj, old)
	case *rbacv1.RoleBinding:
		return w.checkBinding(ctx, obj, old, readRoleBinding(obj))
	case *rbacv1.ClusterRoleBinding:
		return w.checkBinding(ctx, obj, old, readClusterRoleBinding(obj))
	case *resources.Token:
		// What it grants cannot change, but to move its date is as good as to make it anew.
		if former, _ := old.(*resources.Token); former == nil || changesDate(&obj.Status, &former.Status) {
			return w.checkToken(ctx, obj)
		}
	}
	return nil
}

func changesDate(status, old *resources.TokenStatus) bool {
	return !status.ExpirationTimestamp.Equal(old.ExpirationTimestamp) || status.DatedAtUptimeMilliseconds != old.DatedAtUptimeMilliseconds ||
		old.ExpiredByClock && !status.ExpiredByClock
}

// checkToken asks for the rights to be the bearer, and to give out the role.
func (w *warden) checkToken(ctx context.Context, token *resources.Token) error {
	rights := rightsToBe(&authenticationv1.UserInfo{Username: token.Spec.User, Groups: token.Spec.Groups})
	err := w.authorizeAll(ctx, w.user, append(rights, rightsGivenToBoards(&token.Spec)...))
	if role := roleOfToken(token); err == nil && role != nil {
		return w.checkBinding(ctx, token, nil, role)
	}
	return err
}
