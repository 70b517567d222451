// Package authz decides what a user may do: by RBAC, by the role of the user's own Token, and by what a node or an agent
// may do without any role.
//
// Authorize needs only a request's Attributes, which come from its path without the catalog. The checks that need the objects
// of a write, such as that against escalation, are in a WriteAuthorizer, which the write pipeline calls.
//
// Rules and subjects come from the cache. So a decision sees every change that was acknowledged before it, and otherwise
// reads no database. The table of Pods is loaded only once a node has called. An Authorizer is safe for concurrent use.
package authz

import (
	"context"
	"fmt"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// TokenRoles finds the role that a user's own Token gives them in a namespace, or nil.
type TokenRoles interface {
	TokenRole(ctx context.Context, user *authn.User, namespace string) (*authn.TokenRole, error)
}

// Authorizer makes the decisions. Each of its tables is loaded when a decision first needs it.
type Authorizer struct {
	tokenRoles TokenRoles
	oldNames   map[schema.GroupResource]schema.GroupResource
	allowances allowances

	roles, clusterRoles                         *cache.Table[[]rbacv1.PolicyRule]
	bindings, clusterBindings                   *cache.Table[binding]
	bindingsBySubject, clusterBindingsBySubject *cache.Index[subjectKey, binding]
	pods                                        *cache.Table[podInfo]
	podsByMount                                 *cache.Index[mount, podInfo]
}

// New returns an authorizer.
func New(registry *resources.Registry, tokenRoles TokenRoles) *Authorizer {
	z := &Authorizer{
		tokenRoles:      tokenRoles,
		allowances:      allowances{limiters: map[agentKey]*rate.Limiter{}},
		oldNames:        registry.Catalog().OldNames(),
		roles:           resources.NewTable(resources.NewClient[*rbacv1.Role](registry), rulesOfRole),
		clusterRoles:    resources.NewTable(resources.NewClient[*rbacv1.ClusterRole](registry), rulesOfClusterRole),
		bindings:        resources.NewTable(resources.NewClient[*rbacv1.RoleBinding](registry), projectRoleBinding),
		clusterBindings: resources.NewTable(resources.NewClient[*rbacv1.ClusterRoleBinding](registry), projectClusterRoleBinding),
		pods:            resources.NewTable(resources.NewClient[*corev1.Pod](registry), projectPod),
	}
	z.bindingsBySubject = cache.NewIndex(z.bindings, subjectsOf)
	z.clusterBindingsBySubject = cache.NewIndex(z.clusterBindings, subjectsOf)
	z.podsByMount = cache.NewIndex(z.pods, mountsOf)
	return z
}

// Sources make a key due after each change to the authorizer's tables, since that can take a right away.
func (z *Authorizer) Sources() []reconcile.Source[reconcile.Singleton] {
	return []reconcile.Source[reconcile.Singleton]{
		reconcile.WatchAllLazily(z.roles), reconcile.WatchAllLazily(z.clusterRoles),
		reconcile.WatchAllLazily(z.bindings), reconcile.WatchAllLazily(z.clusterBindings), reconcile.WatchAllLazily(z.pods),
	}
}

// Authorize is the one step that every request passes. It fails with a Forbidden Status.
func (z *Authorizer) Authorize(ctx context.Context, user *authn.User, a *Attributes) error {
	if user.IsPrivileged() {
		return nil
	}
	if d, err := z.decide(ctx, user, *a); err != nil || d.isAllowed {
		return err
	}
	return forbidden(user, a)
}

func (z *Authorizer) authorizeAll(ctx context.Context, user *authn.User, rights []Attributes) error {
	for i := range rights {
		if err := z.Authorize(ctx, user, &rights[i]); err != nil {
			return err
		}
	}
	return nil
}

type decision struct {
	isAllowed bool
	// by is the binding that allows the request, or nil if it is allowed without one.
	by *binding
}

// decide authorizes a resource's old name as its present one. A role may also name a group that has been dropped, as old roles do.
func (z *Authorizer) decide(ctx context.Context, user *authn.User, a Attributes) (decision, error) {
	switch {
	case user.IsPrivileged():
		return decision{isAllowed: true}, nil
	case user.Join() != nil:
		return decision{isAllowed: a.isPathRequest("post", JoinPath)}, nil
	case user.Agent() != nil && a.isPathRequest("get", AgentPath):
		return decision{isAllowed: true}, nil
	}
	if present, isOld := z.oldNames[a.groupResource()]; isOld {
		if present.Group != a.Group {
			if by, err := z.findBinding(ctx, user, &a); err != nil || by != nil {
				return decision{isAllowed: by != nil, by: by}, err
			}
		}
		a.Group, a.Resource = present.Group, present.Resource
	}
	by, err := z.findBinding(ctx, user, &a)
	if err != nil || by != nil || user.NodeName() == "" {
		return decision{isAllowed: by != nil, by: by}, err
	}
	isAllowed, err := z.authorizeNode(ctx, user.NodeName(), &a)
	return decision{isAllowed: isAllowed}, err
}

func forbidden(user *authn.User, a *Attributes) error {
	if a.IsPath {
		cause := fmt.Errorf("user %.512q cannot %.32s path %.256q", user.Username, a.Verb, a.Path)
		return apierrors.NewForbidden(schema.GroupResource{}, "", cause)
	}
	resource, scope := a.Resource, "at the cluster scope"
	if a.Subresource != "" {
		resource += "/" + a.Subresource
	}
	if a.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %.253q", a.Namespace)
	}
	//nolint:staticcheck // tools parse this form, with its capital
	return apierrors.NewForbidden(a.groupResource(), a.Name,
		fmt.Errorf("User %.512q cannot %s resource %.256q in API group %.253q %s", user.Username, a.Verb, resource, a.Group, scope))
}
