package controller

import (
	"context"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

func (c *collector) metadata(ctx context.Context, key sqlstore.Key) (*metav1.ObjectMeta, error) {
	record, err := c.Registry.Get(ctx, c.request(key))
	if err != nil {
		return nil, err
	}
	metadata, err := resources.MetadataOf(&record)
	if err == nil {
		metadata.ResourceVersion = strconv.FormatInt(record.Revision, 10)
	}
	return metadata, err
}

// ownerKey reports false for an owner that cannot be looked up, and so is never taken to be gone.
func (c *collector) ownerKey(namespace string, ref *metav1.OwnerReference) (key sqlstore.Key, isKnown bool) {
	resource := c.Catalog.OfKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	if resource == nil || resource.Namespaced && namespace == "" {
		return key, false
	}
	if key = (sqlstore.Key{Resource: resource.StoredAs(), Name: ref.Name}); resource.Namespaced {
		key.Namespace = namespace
	}
	return key, true
}

func awaitsDependents(m *metav1.ObjectMeta) bool {
	return m.DeletionTimestamp != nil && slices.Contains(m.Finalizers, metav1.FinalizerDeleteDependents)
}

// review does what is due for one object, as an owner or as a dependent.
func (c *collector) review(ctx context.Context, key sqlstore.Key) error {
	if !c.serves(key.Resource) {
		return nil // what is switched off keeps its data
	}
	m, err := c.metadata(ctx, key)
	switch {
	case err != nil:
		return err
	case m.DeletionTimestamp == nil:
		return c.reviewOwners(ctx, key, m)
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
	err := c.eachTagged(ctx, dependents, func(ctx context.Context, dependent sqlstore.Key) error {
		_, err := c.Registry.Edit(ctx, c.request(dependent), func(obj resources.Object) error {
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
func (c *collector) reviewOwners(ctx context.Context, key sqlstore.Key, m *metav1.ObjectMeta) error {
	lost, isOwned, isAwaited := sets.New[types.UID](), false, false
	for _, ref := range m.OwnerReferences {
		ownerKey, isKnown := c.ownerKey(m.Namespace, &ref)
		if !isKnown {
			isOwned = true
			continue
		}
		switch owner, err := c.metadata(ctx, ownerKey); {
		case apierrors.IsNotFound(err) || err == nil && owner.UID != ref.UID:
			lost.Insert(ref.UID)
		case err != nil:
			return err
		case awaitsDependents(owner):
			lost.Insert(ref.UID)
			isAwaited = true
		case owner.DeletionTimestamp != nil && slices.Contains(owner.Finalizers, metav1.FinalizerOrphanDependents):
			return c.editSame(ctx, key, m.UID, func(obj resources.Object) { dropOwners(obj, sets.New(ref.UID)) })
		default:
			isOwned = true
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
	_, err := c.Registry.Delete(ctx, c.request(key), &metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: unchanged})
	return err
}

// breakCycle follows what an object waits for, since all in a cycle would wait for ever. One blocker
// of each is enough: as the others go, their owner is reviewed again.
func (c *collector) breakCycle(ctx context.Context, waiting *metav1.ObjectMeta) error {
	for seen := sets.New(waiting.UID); ; seen.Insert(waiting.UID) {
		blocker, isBlocked, err := c.Store.FirstTagged(ctx, resources.Blocks(waiting.UID))
		if err != nil || !isBlocked {
			return err
		}
		if waiting, err = c.metadata(ctx, blocker); err != nil || !awaitsDependents(waiting) {
			return err
		}
		if seen.Has(waiting.UID) {
			return c.editSame(ctx, blocker, waiting.UID, unblockOwners)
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
