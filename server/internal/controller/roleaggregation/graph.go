package roleaggregation

import (
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Graph works out aggregated rules from the roles that have rules of their own.
type Graph struct {
	aggregated []*rbacv1.ClusterRole
	// parts are in the order in which kube-controller-manager takes them: by selector, then by name.
	parts map[*rbacv1.ClusterRole][]*rbacv1.ClusterRole
	rules map[*rbacv1.ClusterRole][]rbacv1.PolicyRule
	// resolved has the keys of rules, parts before the roles that they go into.
	resolved []*rbacv1.ClusterRole
}

// NewGraph takes all ClusterRoles, by name.
func NewGraph(roles map[string]*rbacv1.ClusterRole) *Graph {
	g := &Graph{parts: map[*rbacv1.ClusterRole][]*rbacv1.ClusterRole{}, rules: map[*rbacv1.ClusterRole][]rbacv1.PolicyRule{}}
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

// partsFirst returns the aggregated roles, each after those that go into it.
func (g *Graph) partsFirst() []*rbacv1.ClusterRole {
	for _, role := range g.aggregated {
		g.RulesOf(role)
	}
	return g.resolved
}

// RulesOf returns the rules that a role should have.
func (g *Graph) RulesOf(role *rbacv1.ClusterRole) []rbacv1.PolicyRule {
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
		// Roles in a cycle would hand each other a rule forever, so only the cycle's sources count.
		// Any order of the rules is accepted there, so that this does not fight another controller.
		var wanted sets.Set[string]
		rules, wanted = g.union(sources)
		if len(rules) == len(role.Rules) && wanted.Equal(identities(role.Rules)) {
			rules = role.Rules
		}
	}
	g.rules[role], g.resolved = rules, append(g.resolved, role)
	return rules
}

// sourcesOf returns the roles with rules of their own that go into a role, however indirectly.
func (g *Graph) sourcesOf(role *rbacv1.ClusterRole) (sources []*rbacv1.ClusterRole, isInCycle bool) {
	seen := sets.New[*rbacv1.ClusterRole]()
	var visit func(*rbacv1.ClusterRole)
	visit = func(whole *rbacv1.ClusterRole) {
		for _, part := range g.parts[whole] {
			if seen.Has(part) {
				continue
			}
			seen.Insert(part)
			if part.AggregationRule == nil {
				sources = append(sources, part)
			}
			visit(part)
		}
	}
	visit(role)
	return sources, seen.Has(role)
}

func (g *Graph) union(parts []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule, seen sets.Set[string]) {
	seen = sets.New[string]()
	for _, part := range parts {
		for _, rule := range g.RulesOf(part) {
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
