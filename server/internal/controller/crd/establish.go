package crd

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/server/internal/controller/internal/purge"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// establisher looks at all definitions in one pass. So no name is given out twice,
// and nothing is discarded under a name once it is established.
type establisher struct {
	*controller
	// seen names the definitions that may have objects.
	seen sets.Set[string]
}

// Reconcile brings each definition's status up to date, and discards the objects of those that have gone.
func (e *establisher) Reconcile(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
	all, err := e.Registry.Definitions(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	gone := e.seen.Clone()
	names := acceptedNames{}
	for _, d := range all {
		gone.Delete(d.Name)
		e.seen.Insert(d.Name)
		names.reserve(d)
	}
	var errs []error
	for _, d := range slices.SortedFunc(slices.Values(all), byRevision) { // the first to ask gets a name
		errs = append(errs, reconcile.IgnoreNotFound(e.writeStatus(ctx, d, names)))
	}
	for name := range gone { // it has objects left if somebody took the finalizer off
		if err := e.discardLeftovers(ctx, name); err != nil {
			errs = append(errs, err)
		} else {
			e.seen.Delete(name)
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

func byRevision(a, b *definition) int {
	return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
}

// writeStatus makes all changes to a status in one write, since each puts the whole schema on the disk again.
func (e *establisher) writeStatus(ctx context.Context, d *definition, names acceptedNames) error {
	if d.DeletionTimestamp != nil {
		return nil
	}
	next := &definition{ObjectMeta: d.ObjectMeta, Spec: d.Spec, Status: *d.Status.DeepCopy()}
	updateStatus(next, names, e.Now())
	if equality.Semantic.DeepEqual(next.Status, d.Status) {
		return nil
	}
	if !isEstablished(d) { // what an earlier definition left must not come back in another shape
		if err := e.discardLeftovers(ctx, d.Name); err != nil {
			return err
		}
	}
	err := e.editStatus(ctx, d, func(current *definition) {
		next = current
		if current.DeletionTimestamp == nil {
			updateStatus(current, names, e.Now())
		}
	})
	// Even a write that has failed may have been stored. A name that was given up is free in the next pass.
	names.reserve(next)
	return err
}

// discardLeftovers checks the definitions again after each page, because a server that has lost the lead learns of it late.
func (e *establisher) discardLeftovers(ctx context.Context, name string) error {
	return purge.EachPage(ctx, e.Store, allObjects(name), func(records []sqlstore.Record) error {
		all, err := e.Registry.Definitions(ctx)
		if err != nil || slices.ContainsFunc(all, func(d *definition) bool { return d.Name == name && isEstablished(d) }) {
			return err
		}
		if isUnreadable, err := purge.IsDefinitionUnreadable(ctx, e.Store, all, name); err != nil || isUnreadable {
			return err
		}
		return purge.Discard(ctx, e.Store, records)
	})
}
