package authz

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/access/authn"
)

// binding grants a role in a namespace, or with none everywhere.
type binding struct {
	kind, namespace, name string
	role                  rbacv1.RoleRef
	subjects              []rbacv1.Subject
}

func projectRoleBinding(b *rbacv1.RoleBinding) *binding {
	return &binding{kind: "RoleBinding", namespace: b.Namespace, name: b.Name, role: b.RoleRef, subjects: b.Subjects}
}

func projectClusterRoleBinding(b *rbacv1.ClusterRoleBinding) *binding {
	return &binding{kind: "ClusterRoleBinding", name: b.Name, role: b.RoleRef, subjects: b.Subjects}
}

// The rules of a role that exists are never nil.
func rulesOfRole(role *rbacv1.Role) *[]rbacv1.PolicyRule {
	return new(append([]rbacv1.PolicyRule{}, role.Rules...))
}

func rulesOfClusterRole(role *rbacv1.ClusterRole) *[]rbacv1.PolicyRule {
	return new(append([]rbacv1.PolicyRule{}, role.Rules...))
}

// subjectKey is a user or a group, in the namespace of the bindings that name it.
type subjectKey struct{ kind, namespace, name string }

func subjectsOf(item cache.Item[binding]) (keys []subjectKey) {
	b := item.Value
	for _, subject := range b.subjects {
		key := subjectKey{kind: subject.Kind, namespace: b.namespace, name: subject.Name}
		if subject.Kind == rbacv1.ServiceAccountKind {
			key.kind = rbacv1.UserKind
			key.name = serviceaccount.MakeUsername(cmp.Or(subject.Namespace, b.namespace), subject.Name)
		}
		keys = append(keys, key)
	}
	return keys
}

func (b *binding) String() string {
	text := fmt.Sprintf("%s %q of %s %q", b.kind, b.name, b.role.Kind, b.role.Name)
	if b.namespace != "" {
		text += fmt.Sprintf(" in the namespace %q", b.namespace)
	}
	return text
}

// rulesOf returns nil for a role that does not exist.
func (z *Authorizer) rulesOf(ctx context.Context, b *binding) ([]rbacv1.PolicyRule, error) {
	roles, key := z.clusterRoles, cache.Key{Name: b.role.Name}
	if b.role.Kind == "Role" {
		roles, key.Namespace = z.roles, b.namespace
	}
	rules, err := roles.Get(ctx, key)
	return ptr.Deref(rules, nil), err
}

func bindingOfToken(name string, role *authn.TokenRole) *binding {
	return &binding{kind: "Token", name: name, namespace: role.Namespace, role: rbacv1.RoleRef{Kind: role.Kind, Name: role.Name}}
}

// findBindingWith calls accept with the rules of each binding that a user has in a namespace, and returns the first that it accepts.
func (z *Authorizer) findBindingWith(
	ctx context.Context, user *authn.User, namespace string, accept func([]rbacv1.PolicyRule) bool,
) (*binding, error) {
	role, err := z.tokenRoles.TokenRole(ctx, user, namespace)
	if err != nil {
		return nil, err
	}
	if role != nil {
		own := bindingOfToken(user.TokenName(), role)
		if rules, err := z.rulesOf(ctx, own); err != nil {
			return nil, err
		} else if accept(rules) {
			return own, nil
		}
	}
	found, err := z.findInIndex(ctx, z.clusterBindingsBySubject, user, "", accept)
	if found == nil && err == nil && namespace != "" {
		return z.findInIndex(ctx, z.bindingsBySubject, user, namespace, accept)
	}
	return found, err
}

func (z *Authorizer) findInIndex(
	ctx context.Context, index *cache.Index[subjectKey, binding], user *authn.User, namespace string, accept func([]rbacv1.PolicyRule) bool,
) (*binding, error) {
	key := subjectKey{kind: rbacv1.UserKind, namespace: namespace, name: user.Username}
	for next := 0; ; next++ {
		bindings, err := index.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		// The order shows in the answers to reviews, which should not vary.
		slices.SortFunc(bindings, func(a, b cache.Item[binding]) int { return cmp.Compare(a.Name, b.Name) })
		for _, b := range bindings {
			if rules, err := z.rulesOf(ctx, b.Value); err != nil {
				return nil, err
			} else if accept(rules) {
				return b.Value, nil
			}
		}
		if next == len(user.Groups) {
			return nil, nil
		}
		key.kind, key.name = rbacv1.GroupKind, user.Groups[next]
	}
}

func (z *Authorizer) findBinding(ctx context.Context, user *authn.User, a *Attributes) (*binding, error) {
	return z.findBindingWith(ctx, user, a.Namespace, func(rules []rbacv1.PolicyRule) bool {
		for i := range rules {
			if a.isAllowedBy(&rules[i]) {
				return true
			}
		}
		return false
	})
}

// rulesFor returns all that a user's roles allow in a namespace.
func (z *Authorizer) rulesFor(ctx context.Context, user *authn.User, namespace string) (all []rbacv1.PolicyRule, err error) {
	seen := map[*rbacv1.PolicyRule]bool{} // many bindings can name one large role
	_, err = z.findBindingWith(ctx, user, namespace, func(rules []rbacv1.PolicyRule) bool {
		if len(rules) > 0 && !seen[&rules[0]] {
			all = append(all, rules...)
			seen[&rules[0]] = true
		}
		return false
	})
	return all, err
}

func (a *Attributes) isAllowedBy(rule *rbacv1.PolicyRule) bool {
	if a.IsPath {
		return slices.ContainsFunc(rule.NonResourceURLs, a.isAtPath) && matchesAny(rule.Verbs, a.Verb)
	}
	return matchesAny(rule.APIGroups, a.Group) && slices.ContainsFunc(rule.Resources, a.isOfResource) && matchesAny(rule.Verbs, a.Verb) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, a.Name))
}

func matchesAny(list []string, wanted string) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return entry == wanted || entry == "*" })
}

func (a *Attributes) isAtPath(pattern string) bool {
	return pattern == a.Path || strings.HasSuffix(pattern, "*") && strings.HasPrefix(a.Path, strings.TrimRight(pattern, "*"))
}

func (a *Attributes) isOfResource(pattern string) bool {
	if pattern == "*" || a.Subresource == "" {
		return pattern == "*" || pattern == a.Resource
	}
	resource, subresource, _ := strings.Cut(pattern, "/")
	return subresource == a.Subresource && (resource == a.Resource || resource == "*")
}
