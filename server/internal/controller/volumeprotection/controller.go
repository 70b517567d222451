// Package volumeprotection lets a deleted claim go once no Pod on a node uses it, and a deleted volume once it is not bound.
// Admission gives each claim and each volume a finalizer, so without these controllers none could be deleted.
package volumeprotection

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

const (
	claimFinalizer  = "kubernetes.io/pvc-protection"
	volumeFinalizer = "kubernetes.io/pv-protection"
)

type controller struct {
	store   *sqlstore.Store
	claims  resources.Client[*corev1.PersistentVolumeClaim]
	volumes resources.Client[*corev1.PersistentVolume]
	waiter  *reconcile.Waiter
}

// New returns a controller for each of the two resources that is served.
func New(rt *reconcile.Runtime) reconcile.Runner {
	c := &controller{
		store:   rt.Store,
		claims:  resources.NewClient[*corev1.PersistentVolumeClaim](rt.Registry),
		volumes: resources.NewClient[*corev1.PersistentVolume](rt.Registry),
		waiter:  reconcile.NewWaiter(rt),
	}
	var group reconcile.Group
	if c.claims.IsServed() {
		group = append(group, reconcile.New(rt, reconcile.Options[reconcile.Key]{
			Name:      "claim-protection",
			Reconcile: c.reconcileClaim,
			Sources:   []reconcile.Source[reconcile.Key]{reconcile.For(deletedWith(c.claims, claimFinalizer)), c.waiter.Source()},
		}))
	}
	if c.volumes.IsServed() {
		group = append(group, reconcile.New(rt, reconcile.Options[reconcile.Key]{
			Name:      "volume-protection",
			Reconcile: c.reconcileVolume,
			Sources:   []reconcile.Source[reconcile.Key]{reconcile.For(deletedWith(c.volumes, volumeFinalizer))},
		}))
	}
	return group
}

func isHeldBy(finalizer string, obj resources.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), finalizer)
}

// deletedWith returns a table with the resourceVersion of each deleted object that has a finalizer.
func deletedWith[T resources.Object](client resources.Client[T], finalizer string) *cache.Table[string] {
	return resources.NewTable(client, func(obj T) *string {
		if !isHeldBy(finalizer, obj) {
			return nil
		}
		return new(obj.GetResourceVersion())
	})
}

func (c *controller) reconcileVolume(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	err := c.volumes.Edit(ctx, key, func(volume *corev1.PersistentVolume) error {
		if volume.DeletionTimestamp != nil && volume.Status.Phase != corev1.VolumeBound {
			resources.RemoveFinalizer(volume, volumeFinalizer)
		}
		return nil
	})
	return reconcile.Result{}, reconcile.IgnoreNotFound(err)
}

func (c *controller) reconcileClaim(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	c.waiter.Cancel(key)
	claim, err := c.claims.Get(ctx, key)
	if err != nil || !isHeldBy(claimFinalizer, claim) {
		return reconcile.Result{}, reconcile.IgnoreNotFound(err)
	}
	inUse := resources.InUseTag(sqlstore.Key{Resource: c.claims.Resource().StoredAs(), Namespace: key.Namespace, Name: key.Name})
	pod, isUsed, err := c.store.Tags().First(ctx, inUse)
	if err != nil {
		return reconcile.Result{}, err
	}
	if isUsed { // one Pod is enough to wait for, since the next reconcile finds any other
		return reconcile.Result{}, c.waiter.UntilGone(ctx, key, whileTagged(pod, inUse))
	}
	err = c.claims.EditUID(ctx, key, claim.UID, func(claim *corev1.PersistentVolumeClaim) {
		resources.RemoveFinalizer(claim, claimFinalizer)
	})
	return reconcile.Result{}, reconcile.IgnoreNotFound(err)
}

// whileTagged holds one object for as long as it has a tag.
func whileTagged(key sqlstore.Key, tag sqlstore.Tag) cache.Projection[struct{}] {
	return cache.Projection[struct{}]{
		Selection:  sqlstore.Selection{Resource: key.Resource, Namespace: key.Namespace, Name: key.Name},
		OmitBodies: true,
		Project: func(record *cache.Record) (*struct{}, error) {
			if !slices.Contains(record.Fields.Tags(), tag) {
				return nil, nil
			}
			return &struct{}{}, nil
		},
	}
}
