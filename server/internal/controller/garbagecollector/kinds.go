package garbagecollector

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/controller/internal/purge"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// unknownKinds remembers the kinds of the owners that could not be looked up, and sweeps again when a definition brings one.
type unknownKinds struct {
	registry   *resources.Registry
	controller *reconcile.Controller[reconcile.Singleton]
	sweep      func(context.Context) error
	// Only Reconcile uses these: the custom kinds of its last pass, and whether a sweep has yet to succeed.
	defined    sets.Set[schema.GroupKind]
	isSweepDue bool

	mu    sync.Mutex
	kinds sets.Set[schema.GroupKind]
	// overflows is set once a kind was left out, so that any new definition might be the one.
	overflows bool
}

func newUnknownKinds(rt *reconcile.Runtime, sweep func(context.Context) error) *unknownKinds {
	u := &unknownKinds{registry: rt.Registry, sweep: sweep, kinds: sets.New[schema.GroupKind]()}
	definitions := cache.NewTable(rt.Registry.Cache(), cache.Revisions(sqlstore.Selection{Resource: purge.StoredDefinitions}))
	u.controller = reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name:      "garbage-collector-kinds",
		Reconcile: u.Reconcile,
		Sources:   []reconcile.Source[reconcile.Singleton]{reconcile.WatchAll(definitions)},
	})
	return u
}

func (u *unknownKinds) add(kind schema.GroupKind) {
	const maxKinds, maxLength = 256, 253 + 63
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.kinds.Has(kind) || len(kind.Group)+len(kind.Kind) > maxLength:
	case len(u.kinds) == maxKinds:
		u.overflows = true
	default:
		u.kinds.Insert(kind)
		u.controller.Add(reconcile.Singleton{}) // its definition may have come since the look-up
	}
}

// takeArrivals reports whether one of the kinds is now defined, or may be among the added ones. It then forgets them all.
func (u *unknownKinds) takeArrivals(defined, added sets.Set[schema.GroupKind]) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.kinds.Intersection(defined)) == 0 && (!u.overflows || len(added) == 0) {
		return false
	}
	u.kinds, u.overflows = sets.New[schema.GroupKind](), false
	return true
}

// Reconcile sweeps if a kind has arrived.
func (u *unknownKinds) Reconcile(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
	definitions, err := u.registry.Definitions(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	defined := sets.New[schema.GroupKind]()
	for _, d := range definitions {
		if kind := (schema.GroupKind{Group: d.Spec.Group, Kind: d.Status.AcceptedNames.Kind}); u.registry.Catalog().OfKind(kind) != nil {
			defined.Insert(kind)
		}
	}
	hasArrived := u.takeArrivals(defined, defined.Difference(u.defined))
	u.defined = defined
	if hasArrived || u.isSweepDue {
		err = u.sweep(ctx)
		u.isSweepDue = err != nil
	}
	return reconcile.Result{}, err
}
