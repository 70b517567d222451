package controller

import (
	"context"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

func (c *collector) metadata(ctx context.Context, key sqlstore.Key) (*metav1.ObjectMeta, error) {
	request, err := c.requestFor(ctx, key)
	if err != nil {
		return nil, err
	}
	record, err := c.Registry.Get(ctx, request)
	if err != nil {
		return nil, err
	}
	metadata, err := resources.MetadataOf(&record)
	if err == nil {
		metadata.ResourceVersion = strconv.FormatInt(record.Revision, 10)
	}
	return metadata, err
}

func awaitsDependents(m *metav1.ObjectMeta) bool {
	return m.DeletionTimestamp != nil && slices.Contains(m.Finalizers, metav1.FinalizerDeleteDependents)
}

// review does what is due for one object, as an owner or as a dependent.
func (c *collector) review(ctx context.Context, owners *ownerStates, key sqlstore.Key) error {
	if !c.serves(key.Resource) {
		// The catalog may be behind another server's. What is switched off keeps its data.
		if _, err := c.Registry.Definitions(ctx); err != nil || !c.serves(key.Resource) {
			return err
		}
	}
	m, err := c.metadata(ctx, key)
	switch {
	case err != nil:
		return err
	case m.DeletionTimestamp == nil:
		return c.reviewOwners(ctx, owners, key, m)
	case slices.Contains(m.Finalizers, metav1.FinalizerOrphanDependents):
		return c.orphanDependents(ctx, key, m.UID)
	case !awaitsDependents(m):
		return nil
	}
	if isBlocked, err := c.Store.IsTagged(ctx, resources.Blocks(m.UID)); err != nil {
		return err
	} else if isBlocked {
		return c.breakCycle(ctx, m)
	}
	return c.editSame(ctx, key, m.UID, func(obj resources.Object) { dropFinalizer(obj, metav1.FinalizerDeleteDependents) })
}

func (c *collector) orphanDependents(ctx context.Context, key sqlstore.Key, uid types.UID) error {
	dependents := sqlstore.TagQuery{Tag: resources.OwnedBy(uid)}
	err := c.eachTagged(ctx, dependents, func(ctx context.Context, _ *ownerStates, dependent sqlstore.Key) error {
		request, err := c.requestFor(ctx, dependent)
		if err != nil {
			return err
		}
		_, err = c.Registry.Edit(ctx, request, func(obj resources.Object) error {
			dropOwners(obj, sets.New(uid))
			return nil
		})
		return err
	})
	if err != nil {
		return err
	}
	// One that came meanwhile, or could not be changed, would be collected once the owner had gone.
	if remains, err := c.Store.IsTagged(ctx, dependents.Tag); err != nil || remains {
		return err
	}
	return c.editSame(ctx, key, uid, func(obj resources.Object) { dropFinalizer(obj, metav1.FinalizerOrphanDependents) })
}

func dropOwners(obj resources.Object, uids sets.Set[types.UID]) {
	obj.SetOwnerReferences(slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return uids.Has(ref.UID) }))
}

// reviewOwners deletes an object that has lost all its owners. One that has any left only forgets the others.
func (c *collector) reviewOwners(ctx context.Context, owners *ownerStates, key sqlstore.Key, m *metav1.ObjectMeta) error {
	lost, isOwned, isAwaited := sets.New[types.UID](), false, false
	for _, ref := range m.OwnerReferences {
		state, err := owners.stateOf(ctx, m.Namespace, &ref)
		switch {
		case err != nil:
			return err
		case state == orphaning:
			return c.editSame(ctx, key, m.UID, func(obj resources.Object) { dropOwners(obj, sets.New(ref.UID)) })
		case state == present:
			isOwned = true
		default:
			lost.Insert(ref.UID)
			isAwaited = isAwaited || state == awaiting
		}
	}
	switch {
	case len(lost) == 0:
		return nil
	case isOwned:
		return c.editSame(ctx, key, m.UID, func(obj resources.Object) { dropOwners(obj, lost) })
	}
	policy := metav1.DeletePropagationBackground
	if slices.Contains(m.Finalizers, metav1.FinalizerOrphanDependents) {
		policy = metav1.DeletePropagationOrphan
	} else if slices.Contains(m.Finalizers, metav1.FinalizerDeleteDependents) {
		policy = metav1.DeletePropagationForeground
	}
	if isAwaited {
		if hasDependents, err := c.Store.IsTagged(ctx, resources.OwnedBy(m.UID)); err != nil {
			return err
		} else if hasDependents {
			policy = metav1.DeletePropagationForeground
		}
	}
	// The version guards against an owner that has been added, or a reference that has been taken off, meanwhile.
	unchanged := &metav1.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}
	request, err := c.requestFor(ctx, key)
	if err != nil {
		return err
	}
	_, err = c.Registry.Delete(ctx, request, &metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: unchanged})
	return err
}

// breakCycle follows what an object waits for, since a cycle would wait for ever, as would the owner of something
// that is switched off. One blocker of each is enough: as the others go, their owner is reviewed again.
func (c *collector) breakCycle(ctx context.Context, waiting *metav1.ObjectMeta) error {
	for seen := sets.New(waiting.UID); ; seen.Insert(waiting.UID) {
		blocker, isBlocked, err := c.Store.FirstTagged(ctx, resources.Blocks(waiting.UID))
		if err != nil || !isBlocked {
			return err
		}
		if waiting, err = c.metadata(ctx, blocker); err != nil {
			return err
		}
		if seen.Has(waiting.UID) || !c.serves(blocker.Resource) {
			return c.editSame(ctx, blocker, waiting.UID, unblockOwners)
		}
		if !awaitsDependents(waiting) {
			return nil
		}
	}
}

func unblockOwners(obj resources.Object) {
	owners := obj.GetOwnerReferences()
	for i := range owners {
		owners[i].BlockOwnerDeletion = new(false)
	}
	obj.SetOwnerReferences(owners)
}
