// Package roleaggregation keeps the rules of each ClusterRole that has an aggregationRule.
package roleaggregation

import (
	"context"
	"errors"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

type controller struct {
	roles resources.Client[*rbacv1.ClusterRole]
}

// New returns the controller. It has one key, because a change to any role may concern all of them.
func New(rt *reconcile.Runtime) reconcile.Runner {
	c := &controller{resources.NewClient[*rbacv1.ClusterRole](rt.Registry)}
	revisions := cache.NewTable(rt.Registry.Cache(), cache.Revisions(c.roles.All("")))
	return reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name:      "cluster-role-aggregation",
		Reconcile: c.Reconcile,
		Sources:   []reconcile.Source[reconcile.Singleton]{reconcile.WatchAll(revisions)},
	})
}

// Reconcile writes the aggregated roles whose rules are out of date.
func (c *controller) Reconcile(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
	roles, err := ListRoles(ctx, c.roles)
	if err != nil {
		return reconcile.Result{}, err
	}
	graph := NewGraph(roles)
	var errs []error
	for _, role := range graph.partsFirst() {
		rules := graph.RulesOf(role)
		if equality.Semantic.DeepEqual(rules, role.Rules) {
			continue
		}
		role.Rules = rules
		// A role that cannot be written must not keep the others from losing a permission.
		// After a lost race, the write that won it brings another reconcile.
		if _, err := c.roles.Update(ctx, role); !reconcile.IsRace(err) {
			errs = append(errs, err)
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// ListRoles returns the ClusterRoles by name.
func ListRoles(ctx context.Context, client resources.Client[*rbacv1.ClusterRole]) (map[string]*rbacv1.ClusterRole, error) {
	roles := map[string]*rbacv1.ClusterRole{}
	return roles, client.Each(ctx, client.All(""), func(role *rbacv1.ClusterRole) error {
		roles[role.Name] = role
		return nil
	})
}
