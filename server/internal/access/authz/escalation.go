package authz

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
)

// checkEscalation lets nobody give out a right that they do not have, unless they may escalate that role or bind it.
func (w *writeAuthorizer) checkEscalation(ctx context.Context, obj, old resources.Object) error {
	switch obj := obj.(type) {
	case *rbacv1.Role:
		return w.checkRole(ctx, obj, old, obj.Rules)
	case *rbacv1.ClusterRole:
		return w.checkClusterRole(ctx, obj, old)
	case *rbacv1.RoleBinding:
		return w.checkBinding(ctx, obj, old, projectRoleBinding(obj))
	case *rbacv1.ClusterRoleBinding:
		return w.checkBinding(ctx, obj, old, projectClusterRoleBinding(obj))
	case *resources.Token:
		// What it grants cannot change, but moving its date amounts to creating it again.
		if former, _ := old.(*resources.Token); former == nil || changesDate(&obj.Status, &former.Status) {
			return w.checkToken(ctx, obj)
		}
	}
	return nil
}

func changesDate(status, old *resources.TokenStatus) bool {
	return !status.ExpirationTimestamp.Equal(old.ExpirationTimestamp) ||
		status.DatedAtUptimeMilliseconds != old.DatedAtUptimeMilliseconds ||
		old.ExpiredByClock && !status.ExpiredByClock
}

// checkToken requires the rights to impersonate the token's user, and to grant its role.
func (w *writeAuthorizer) checkToken(ctx context.Context, token *resources.Token) error {
	rights := rightsToImpersonate(&authenticationv1.UserInfo{Username: token.Spec.User, Groups: token.Spec.Groups})
	if err := w.authorizeAll(ctx, w.user, append(rights, rightsGivenToBoards(&token.Spec)...)); err != nil {
		return err
	}
	if role := authn.RoleOf(token); role != nil {
		return w.checkBinding(ctx, token, nil, bindingOfToken(token.Name, role))
	}
	return nil
}

// rightsGivenToBoards returns what it takes to create a token, beyond the right to impersonate its user.
func rightsGivenToBoards(spec *resources.TokenSpec) (rights []Attributes) {
	addEndpoints := func(namespace string, names []string) {
		for _, name := range names {
			for _, verb := range []string{"create", "update"} {
				rights = append(rights, Attributes{Verb: verb, Resource: "endpoints", Namespace: namespace, Name: name})
			}
		}
	}
	if join := spec.Join; join != nil { // the board picks its name, and a role can name all nodes only by naming all users
		rights = []Attributes{
			{Verb: "impersonate", Resource: "users"},
			{Verb: "impersonate", Resource: "groups", Name: user.NodesGroup},
			{Verb: "create", Resource: "nodes"},
		}
		addEndpoints(join.Namespace, join.Advertise)
	}
	if agent := spec.Agent; agent != nil {
		addEndpoints(agent.Namespace, agent.Advertise)
	}
	return rights
}

func (w *writeAuthorizer) checkRole(ctx context.Context, role, old resources.Object, rules []rbacv1.PolicyRule) error {
	if changesOnlyOwnersOrFinalizers(role, old) {
		return nil
	}
	escalate := w.as("escalate")
	escalate.Namespace = role.GetNamespace()
	if decision, err := w.decide(ctx, w.user, *escalate); err != nil || decision.isAllowed {
		return err
	}
	return w.checkCovered(ctx, role, role.GetNamespace(), rules)
}

// checkClusterRole treats an aggregated role as having every right, since it can select any role.
func (w *writeAuthorizer) checkClusterRole(ctx context.Context, role *rbacv1.ClusterRole, old resources.Object) error {
	rules, all := role.Rules, []string{"*"}
	if former, _ := old.(*rbacv1.ClusterRole); role.AggregationRule != nil || former != nil && former.AggregationRule != nil {
		rules = []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
	}
	return w.checkRole(ctx, role, old, rules)
}

func (w *writeAuthorizer) checkBinding(ctx context.Context, obj, old resources.Object, b *binding) error {
	if changesOnlyOwnersOrFinalizers(obj, old) {
		return nil
	}
	bind := Attributes{
		Verb: "bind", Group: rbacv1.GroupName, Resource: strings.ToLower(b.role.Kind) + "s", Namespace: b.namespace, Name: b.role.Name,
	}
	if decision, err := w.decide(ctx, w.user, bind); err != nil || decision.isAllowed {
		return err
	}
	rules, err := w.rulesOf(ctx, b)
	switch {
	case err != nil:
		return err
	case rules == nil: // whatever is made under that name later would be granted unchecked
		missing := bind.groupResource()
		missing.Resource = w.request.Resource
		return apierrors.NewNotFound(missing, b.role.Name)
	}
	return w.checkCovered(ctx, obj, b.namespace, rules)
}

// changesOnlyOwnersOrFinalizers is true of an update that a garbage collector would make.
func changesOnlyOwnersOrFinalizers(obj, old resources.Object) bool {
	if old == nil {
		return false
	}
	same := obj.DeepCopyObject().(resources.Object)
	same.SetOwnerReferences(old.GetOwnerReferences())
	same.SetFinalizers(old.GetFinalizers())
	same.SetManagedFields(old.GetManagedFields())
	return equality.Semantic.DeepEqual(same, old)
}

func (w *writeAuthorizer) checkCovered(ctx context.Context, obj resources.Object, namespace string, granted []rbacv1.PolicyRule) error {
	held, err := w.rulesFor(ctx, w.user, namespace)
	if err != nil {
		return err
	}
	refuse := func(format string, args ...any) error {
		return apierrors.NewForbidden(w.request.groupResource(), obj.GetName(), fmt.Errorf(format, args...))
	}
	// The library spells out every combination, and compares each with every rule that is held.
	const maxRights, maxComparisons = 20_000, 20_000_000
	if rights := countRights(granted); rights > maxRights || rights*countEntries(held) > maxComparisons {
		return refuse("the role has too many rights to compare with those of user %q; "+
			"split it, or have somebody who may escalate and bind do this", w.user.Username)
	}
	isCovered, missing := rbacvalidation.Covers(held, granted)
	if isCovered {
		return nil
	}
	const maxShown = 5
	var shown []string
	for _, rule := range missing[:min(len(missing), maxShown)] {
		shown = append(shown, describeRight(&rule))
	}
	return refuse("user %q would grant rights that they do not hold, %d in all: %.1000s",
		w.user.Username, len(missing), strings.Join(shown, ", "))
}

func countRights(rules []rbacv1.PolicyRule) (count float64) {
	for _, r := range rules {
		objects := float64(len(r.APIGroups)) * float64(len(r.Resources)) * float64(max(len(r.ResourceNames), 1))
		count += float64(len(r.Verbs)) * (objects + float64(len(r.NonResourceURLs)))
	}
	return count
}

func countEntries(rules []rbacv1.PolicyRule) (count float64) {
	for _, r := range rules {
		count += float64(len(r.Verbs) + len(r.APIGroups) + len(r.Resources) + len(r.ResourceNames) + len(r.NonResourceURLs))
	}
	return count
}

// describeRight takes a rule with one entry in each of its lists.
func describeRight(r *rbacv1.PolicyRule) string {
	if len(r.NonResourceURLs) > 0 {
		return fmt.Sprintf("%q on path %q", r.Verbs[0], r.NonResourceURLs[0])
	}
	text := fmt.Sprintf("%q on %q of group %q", r.Verbs[0], r.Resources[0], cmp.Or(r.APIGroups[0], "core"))
	if len(r.ResourceNames) > 0 {
		text += fmt.Sprintf(" named %q", r.ResourceNames[0])
	}
	return text
}
