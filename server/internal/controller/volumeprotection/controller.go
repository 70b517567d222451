package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// Admission gives each claim and each volume one of these. Without a controller to take it off, none could be deleted.
const (
	claimFinalizer  = "kubernetes.io/pvc-protection"
	volumeFinalizer = "kubernetes.io/pv-protection"
)

func (s *Set) enqueueDeleted(storedAs string, due queue) func(context.Context) error {
	return s.follow(s.all(storedAs, ""), func(event *watchhub.Event) error {
		metadata, err := resources.MetadataOf(&event.Record)
		if err == nil && metadata.DeletionTimestamp != nil {
			due.Add(event.Record.Key)
		}
		return err
	})
}

// releaseVolumes lets a deleted volume go once it is not bound.
func (s *Set) releaseVolumes(ctx context.Context) error {
	due := newQueue()
	return s.drive(ctx, due, func(ctx context.Context, key sqlstore.Key) error {
		_, err := s.Registry.Edit(ctx, s.request(key), func(obj resources.Object) error {
			if obj.GetDeletionTimestamp() != nil && obj.(*corev1.PersistentVolume).Status.Phase != corev1.VolumeBound {
				dropFinalizer(obj, volumeFinalizer)
			}
			return nil
		})
		return err
	}, s.enqueueDeleted(storedVolumes, due))
}

// releaseClaims lets a deleted claim go once no pod on a node uses it.
func (s *Set) releaseClaims(ctx context.Context) error {
	due, users := newQueue(), s.newTriggers()
	defer users.clear()
	return s.drive(ctx, due, func(ctx context.Context, key sqlstore.Key) error {
		users.set(key, nil)
		claim, err := s.Registry.Read(ctx, s.request(key))
		if err != nil || claim.GetDeletionTimestamp() == nil || !slices.Contains(claim.GetFinalizers(), claimFinalizer) {
			return err
		}
		user, isUsed, err := s.Store.FirstTagged(ctx, resources.Uses(key))
		if err != nil {
			return err
		}
		if !isUsed {
			return s.editSame(ctx, key, claim.GetUID(), func(obj resources.Object) { dropFinalizer(obj, claimFinalizer) })
		}
		// Only that pod needs watching, but it may have gone before the watch began.
		users.set(key, func() { due.Add(key) }, only(user))
		still, _, err := s.Store.FirstTagged(ctx, resources.Uses(key))
		if still != user {
			due.Add(key)
		}
		return err
	}, s.enqueueDeleted(storedClaims, due))
}
