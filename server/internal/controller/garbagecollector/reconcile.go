package garbagecollector

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// Reconcile does what is due for one object, as an owner or as a dependent.
func (c *collector) Reconcile(ctx context.Context, object item) (reconcile.Result, error) {
	if !c.isServed(object.Resource) {
		// The catalog may be behind another server's. What is switched off keeps its data.
		if _, err := c.Registry.Definitions(ctx); err != nil || !c.isServed(object.Resource) {
			return reconcile.Result{}, err
		}
	}
	m, err := c.metadata(ctx, object.Key)
	switch {
	case err != nil:
	case m.DeletionTimestamp == nil:
		err = c.deleteIfUnowned(ctx, object, m)
	case isOrphaningDependents(m):
		err = c.finishOrphaning(ctx, object.Key, m.UID)
	case isDeletingDependents(m):
		err = c.finishForegroundDelete(ctx, object.Key, m)
	}
	return reconcile.Result{}, reconcile.IgnoreNotFound(err)
}

// deleteIfUnowned deletes an object that has lost all its owners. One that has any left only loses its references to the others.
func (c *collector) deleteIfUnowned(ctx context.Context, object item, m *metav1.ObjectMeta) error {
	lost, isOwned, isAwaited := sets.New[types.UID](), false, false
	for _, ref := range m.OwnerReferences {
		state, err := c.stateOf(ctx, object, &ref)
		switch {
		case err != nil:
			return err
		case state == orphaningDependents:
			return c.edit(ctx, object.Key, m.UID, func(obj resources.Object) { removeOwners(obj, sets.New(ref.UID)) })
		case state == present:
			isOwned = true
		default:
			lost.Insert(ref.UID)
			isAwaited = isAwaited || state == deletingDependents
		}
	}
	switch {
	case len(lost) == 0:
		return nil
	case isOwned:
		return c.edit(ctx, object.Key, m.UID, func(obj resources.Object) { removeOwners(obj, lost) })
	case isAwaited:
		// The owner that waits for this object must wait for this object's dependents too.
		if hasDependents, err := c.Store.Tags().Has(ctx, resources.OwnerTag(m.UID)); err != nil {
			return err
		} else if hasDependents {
			return c.delete(ctx, object.Key, m, metav1.DeletePropagationForeground)
		}
	}
	return c.delete(ctx, object.Key, m, policyOf(m))
}

// policyOf returns the propagation that an object's own finalizers ask for.
func policyOf(m *metav1.ObjectMeta) metav1.DeletionPropagation {
	switch {
	case slices.Contains(m.Finalizers, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case slices.Contains(m.Finalizers, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// delete names the version that was read, since an owner may have been added, or a reference removed, meanwhile.
func (c *collector) delete(ctx context.Context, key sqlstore.Key, m *metav1.ObjectMeta, policy metav1.DeletionPropagation) error {
	client, err := c.clientFor(ctx, key)
	if err != nil {
		return err
	}
	unchanged := &metav1.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}
	return client.Delete(ctx, nameOf(key), &metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: unchanged})
}

// finishOrphaning takes an owner out of all its dependents, and then lets it go.
func (c *collector) finishOrphaning(ctx context.Context, key sqlstore.Key, uid types.UID) error {
	dependents := sqlstore.TagQuery{Tag: resources.OwnerTag(uid)}
	var edits errgroup.Group // without a context, so that one failure does not stop the other edits
	edits.SetLimit(workers)
	err := c.Store.Tags().EachPage(ctx, dependents, func(page []sqlstore.Tagged) error {
		for _, dependent := range page {
			edits.Go(func() error { return reconcile.IgnoreNotFound(c.orphan(ctx, dependent.Key, uid)) })
		}
		return nil
	})
	if err := cmp.Or(edits.Wait(), err); err != nil {
		return err
	}
	// A dependent that came meanwhile would be collected once the owner had gone. Its own reconcile orphans it.
	if remains, err := c.Store.Tags().Has(ctx, dependents.Tag); err != nil || remains {
		return err
	}
	return c.edit(ctx, key, uid, func(obj resources.Object) { resources.RemoveFinalizer(obj, metav1.FinalizerOrphanDependents) })
}

func (c *collector) orphan(ctx context.Context, dependent sqlstore.Key, owner types.UID) error {
	client, err := c.clientFor(ctx, dependent)
	if err != nil {
		return err
	}
	return client.Edit(ctx, nameOf(dependent), func(obj resources.Object) error {
		removeOwners(obj, sets.New(owner))
		return nil
	})
}

// finishForegroundDelete lets an owner go once no dependent blocks it. It is queued again whenever one of them goes.
func (c *collector) finishForegroundDelete(ctx context.Context, key sqlstore.Key, m *metav1.ObjectMeta) error {
	if isBlocked, err := c.Store.Tags().Has(ctx, resources.BlockingOwnerTag(m.UID)); err != nil {
		return err
	} else if isBlocked {
		return c.breakCycle(ctx, m)
	}
	return c.edit(ctx, key, m.UID, func(obj resources.Object) { resources.RemoveFinalizer(obj, metav1.FinalizerDeleteDependents) })
}

// breakCycle follows the chain of dependents that an object waits for. It unblocks one that closes a cycle or is
// switched off, since those would never go. One blocker of each is enough: as the others go, their owner is queued again.
func (c *collector) breakCycle(ctx context.Context, waiting *metav1.ObjectMeta) error {
	seen := sets.New[types.UID]()
	for isDeletingDependents(waiting) {
		seen.Insert(waiting.UID)
		blocker, isBlocked, err := c.Store.Tags().First(ctx, resources.BlockingOwnerTag(waiting.UID))
		if err != nil || !isBlocked {
			return err
		}
		if waiting, err = c.metadata(ctx, blocker); err != nil {
			return err
		}
		if seen.Has(waiting.UID) || !c.isServed(blocker.Resource) {
			return c.edit(ctx, blocker, waiting.UID, unblockOwners)
		}
	}
	return nil
}
