package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/sqlstore"
)

// aggregateRoles keeps the rules of each ClusterRole that has an aggregationRule. A change to any role may concern all of them.
func (s *Set) aggregateRoles(ctx context.Context) error {
	due, everyRole := newQueue(), sqlstore.Key{Resource: storedClusterRoles}
	defer s.Hub.Notify(s.all(storedClusterRoles, ""), func() { due.Add(everyRole) })()
	due.Add(everyRole)
	return s.drive(ctx, due, func(ctx context.Context, _ sqlstore.Key) error {
		roles, err := s.clusterRoles(ctx)
		if err != nil {
			return err
		}
		graph := newRoleGraph(roles)
		for _, role := range graph.aggregated {
			graph.rulesOf(role)
		}
		// A role that cannot be written must not keep the others from losing a permission.
		for _, role := range graph.resolved {
			if rules := graph.rulesOf(role); !equality.Semantic.DeepEqual(rules, role.Rules) {
				role.Rules = rules
				key := sqlstore.Key{Resource: storedClusterRoles, Name: role.Name}
				if failure := s.save(ctx, key.Resource, role); !isRace(failure) { // what won the race brings another turn
					err = errors.Join(err, s.dropRefusal(key, failure))
				}
			}
		}
		return err
	})
}

func (s *Set) clusterRoles(ctx context.Context) (map[string]*rbacv1.ClusterRole, error) {
	roles := map[string]*rbacv1.ClusterRole{}
	return roles, each(ctx, s, s.all(storedClusterRoles, ""), func(role *rbacv1.ClusterRole) { roles[role.Name] = role })
}

// roleGraph works out aggregated rules from the roles that have rules of their own.
type roleGraph struct {
	aggregated []*rbacv1.ClusterRole
	// parts are in the order in which kube-controller-manager takes them: by selector, then by name.
	parts map[*rbacv1.ClusterRole][]*rbacv1.ClusterRole
	rules map[*rbacv1.ClusterRole][]rbacv1.PolicyRule
	// resolved has the keys of rules, parts before the roles that they go into.
	resolved []*rbacv1.ClusterRole
}

func newRoleGraph(roles map[string]*rbacv1.ClusterRole) *roleGraph {
	g := &roleGraph{parts: map[*rbacv1.ClusterRole][]*rbacv1.ClusterRole{}, rules: map[*rbacv1.ClusterRole][]rbacv1.PolicyRule{}}
	names := slices.Sorted(maps.Keys(roles))
	for _, name := range names {
		whole := roles[name]
		if whole.AggregationRule == nil {
			continue
		}
		g.aggregated = append(g.aggregated, whole)
		isTaken := sets.New(name)
		for _, given := range whole.AggregationRule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&given)
			if err != nil { // validation lets none through
				continue
			}
			for _, part := range names {
				if !isTaken.Has(part) && selector.Matches(labels.Set(roles[part].Labels)) {
					isTaken.Insert(part)
					g.parts[whole] = append(g.parts[whole], roles[part])
				}
			}
		}
	}
	return g
}

// rulesOf returns the rules that a role should have.
func (g *roleGraph) rulesOf(role *rbacv1.ClusterRole) []rbacv1.PolicyRule {
	if role.AggregationRule == nil {
		return role.Rules
	}
	if rules, ok := g.rules[role]; ok {
		return rules
	}
	var rules []rbacv1.PolicyRule
	if sources, isInCycle := g.sourcesOf(role); !isInCycle {
		rules, _ = g.union(g.parts[role])
	} else {
		// Roles in a cycle would hand each other a rule for ever, so only its sources count.
		// No one order is right there: any stands, and so another controller's is not fought over.
		var wanted sets.Set[string]
		if rules, wanted = g.union(sources); len(rules) == len(role.Rules) && wanted.Equal(identities(role.Rules)) {
			rules = role.Rules
		}
	}
	g.rules[role], g.resolved = rules, append(g.resolved, role)
	return rules
}

// sourcesOf returns the roles with rules of their own that go into a role, however indirectly.
func (g *roleGraph) sourcesOf(role *rbacv1.ClusterRole) (sources []*rbacv1.ClusterRole, isInCycle bool) {
	seen := sets.New[*rbacv1.ClusterRole]()
	var visit func(*rbacv1.ClusterRole)
	visit = func(whole *rbacv1.ClusterRole) {
		for _, part := range g.parts[whole] {
			if seen.Has(part) {
				continue
			}
			if seen.Insert(part); part.AggregationRule == nil {
				sources = append(sources, part)
			}
			visit(part)
		}
	}
	visit(role)
	return sources, seen.Has(role)
}

func (g *roleGraph) union(parts []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule, seen sets.Set[string]) {
	seen = sets.New[string]()
	for _, part := range parts {
		for _, rule := range g.rulesOf(part) {
			if id := identity(rule); !seen.Has(id) {
				seen.Insert(id)
				rules = append(rules, rule)
			}
		}
	}
	return rules, seen
}

func identity(rule rbacv1.PolicyRule) string {
	return fmt.Sprintf("%q%q%q%q%q", rule.Verbs, rule.APIGroups, rule.Resources, rule.ResourceNames, rule.NonResourceURLs)
}

func identities(rules []rbacv1.PolicyRule) sets.Set[string] {
	ids := sets.New[string]()
	for _, rule := range rules {
		ids.Insert(identity(rule))
	}
	return ids
}
