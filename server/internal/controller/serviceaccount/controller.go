// Package serviceaccount keeps the ServiceAccount "default" in each namespace.
package serviceaccount

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

const defaultName = "default"

type controller struct {
	registry *resources.Registry
	accounts *cache.Table[struct{}]
}

// New returns the controller. Its keys are those of namespaces.
func New(rt *reconcile.Runtime) reconcile.Runner {
	allNamespaces := resources.NewClient[*corev1.Namespace](rt.Registry).All("")
	defaultAccounts := resources.NewClient[*corev1.ServiceAccount](rt.Registry).All("")
	defaultAccounts.Name = defaultName
	c := &controller{rt.Registry, cache.NewTable(rt.Registry.Cache(), cache.Existence(defaultAccounts))}
	return reconcile.New(rt, reconcile.Options[reconcile.Key]{
		Name:      "service-accounts",
		Reconcile: c.Reconcile,
		Sources: []reconcile.Source[reconcile.Key]{
			// Revisions also shows a namespace that has been removed and made again in one step of the cache.
			reconcile.For(cache.NewTable(rt.Registry.Cache(), cache.Revisions(allNamespaces))),
			reconcile.WatchLazily(c.accounts, namespaceOfDeleted),
		},
	})
}

func namespaceOfDeleted(account cache.Change[struct{}]) []reconcile.Key {
	if account.New != nil {
		return nil
	}
	return []reconcile.Key{{Name: account.Namespace}}
}

// Reconcile creates the account of a namespace that lacks it.
func (c *controller) Reconcile(ctx context.Context, namespace reconcile.Key) (reconcile.Result, error) {
	if account, err := c.accounts.Get(ctx, reconcile.Key{Namespace: namespace.Name, Name: defaultName}); account != nil || err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, reconcile.IgnoreNotFound(CreateDefault(ctx, c.registry, namespace.Name))
}

// CreateDefault creates a namespace's default account if it is missing, and ServiceAccounts are served.
func CreateDefault(ctx context.Context, registry *resources.Registry, namespace string) error {
	accounts := resources.NewClient[*corev1.ServiceAccount](registry)
	if !accounts.IsServed() {
		return nil
	}
	return accounts.CreateIfMissing(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: defaultName}})
}
