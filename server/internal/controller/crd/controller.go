// Package crd has the controllers of CustomResourceDefinitions. One gives out names and establishes definitions,
// one deletes the objects of a deleted definition, and one stores the selectable fields of objects that lack them.
//
// They work from the registry's summaries of the definitions, and read a whole one only to change it.
package crd

import (
	"context"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

type definition = apiextensionsv1.CustomResourceDefinition

// controller is what the three share.
type controller struct {
	*reconcile.Runtime
	definitions resources.Client[*definition]
}

// New returns the controllers.
func New(rt *reconcile.Runtime) reconcile.Runner {
	c := &controller{Runtime: rt, definitions: resources.NewClient[*definition](rt.Registry)}
	revisions := cache.NewTable(rt.Registry.Cache(), cache.Revisions(c.definitions.All("")))
	establisher := &establisher{controller: c, seen: sets.New[string]()}
	finalizer := &finalizer{controller: c, waiter: reconcile.NewWaiter(rt)}
	return reconcile.Group{
		reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
			Name:      "crd-establish",
			Reconcile: establisher.Reconcile,
			Sources:   []reconcile.Source[reconcile.Singleton]{reconcile.WatchAll(revisions)},
		}),
		reconcile.New(rt, reconcile.Options[reconcile.Key]{
			Name:      "crd-finalize",
			Reconcile: finalizer.Reconcile,
			Sources:   []reconcile.Source[reconcile.Key]{reconcile.For(revisions), finalizer.waiter.Source()},
		}),
		// Each server has to know for itself that the objects are indexed, before it selects by their fields.
		reconcile.New(rt, reconcile.Options[reconcile.Key]{
			Name: "crd-index",
			Reconcile: func(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
				return reconcile.Result{}, rt.Registry.IndexObjects(ctx, key.Name)
			},
			Sources:       []reconcile.Source[reconcile.Key]{reconcile.For(revisions)},
			OnEveryServer: true,
		}),
	}
}

// editStatus changes a definition, and not a later one of the same name. It may change the finalizers too.
func (c *controller) editStatus(ctx context.Context, d *definition, edit func(*definition)) error {
	return c.definitions.Status().EditUID(ctx, resources.KeyOf(d), d.UID, edit)
}

func isEstablished(d *definition) bool {
	return apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established)
}

func allObjects(definitionName string) sqlstore.Selection {
	return sqlstore.Selection{Resource: definitionName, AllNamespaces: true}
}
