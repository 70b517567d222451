package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		user, err := s.findUser(ctx, claim)
		if err != nil {
			return err
		}
		if user == nil {
			return s.editSame(ctx, key, claim.GetUID(), func(obj resources.Object) { dropFinalizer(obj, claimFinalizer) })
		}
		// Only that pod needs watching, but it may have gone before the watch began.
		userKey := sqlstore.Key{Resource: storedPods, Namespace: key.Namespace, Name: user.Name}
		users.set(key, func() { due.Add(key) }, only(userKey))
		if present, err := s.Registry.Read(ctx, s.request(userKey)); err != nil || present.GetResourceVersion() != user.ResourceVersion {
			due.Add(key)
		}
		return nil
	}, s.enqueueDeleted(storedClaims, due))
}

func (s *Set) findUser(ctx context.Context, claim resources.Object) (user *corev1.Pod, err error) {
	err = each(ctx, s, s.all(storedPods, claim.GetNamespace()), func(pod *corev1.Pod) {
		if pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return mounts(pod, &volume, claim) }) {
			user = pod
		}
	})
	return user, err
}

func mounts(pod *corev1.Pod, volume *corev1.Volume, claim resources.Object) bool {
	if source := volume.PersistentVolumeClaim; source != nil {
		return source.ClaimName == claim.GetName()
	}
	// A pod that is deleted in the foreground waits for its own claims, which so must not wait for it.
	hasStopped := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return volume.Ephemeral != nil && !hasStopped && pod.Name+"-"+volume.Name == claim.GetName() && metav1.IsControlledBy(claim, pod)
}
