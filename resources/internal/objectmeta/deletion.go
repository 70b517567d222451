package objectmeta

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
)

// maxGraceSeconds keeps a deletion timestamp within the years that can be stored.
const maxGraceSeconds = 100 * 365 * 24 * 60 * 60

// CheckPreconditions returns the precondition of a delete that an object does not meet, if any. The error is no Status.
func CheckPreconditions(obj define.Object, want *metav1.Preconditions) error {
	switch {
	case want == nil:
	case want.UID != nil && *want.UID != obj.GetUID():
		return fmt.Errorf("the precondition asks for uid %.64q, but the object has %q", *want.UID, obj.GetUID())
	case want.ResourceVersion != nil && *want.ResourceVersion != obj.GetResourceVersion():
		return fmt.Errorf("the precondition asks for resourceVersion %.64q, but the object has %q",
			*want.ResourceVersion, obj.GetResourceVersion())
	}
	return nil
}

// MarkDeleted sets an object's deletion timestamp and grace period. A second delete can only shorten the period.
func MarkDeleted(rules *define.Erased, obj define.Object, options *metav1.DeleteOptions, now time.Time) {
	requested := options.GracePeriodSeconds
	if requested != nil && *requested < 0 {
		requested = new(int64(1))
	}
	if obj.GetDeletionTimestamp() != nil {
		shortenGrace(obj, requested, now)
		return
	}
	var grace int64
	if rules.GracePeriod != nil {
		grace = min(rules.GracePeriod(obj, requested), maxGraceSeconds)
	}
	setGrace(obj, now.Add(time.Duration(grace)*time.Second), grace)
	if generation := obj.GetGeneration(); generation > 0 {
		obj.SetGeneration(generation + 1)
	}
	rules.BeginDelete(obj)
}

func setGrace(obj define.Object, end time.Time, seconds int64) {
	obj.SetDeletionTimestamp(&metav1.Time{Time: end})
	obj.SetDeletionGracePeriodSeconds(&seconds)
}

// shortenGrace counts a shorter period from the first delete. Only a period of zero ends the wait for the kubelet.
func shortenGrace(obj define.Object, requested *int64, now time.Time) {
	present := ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0)
	if requested == nil || *requested >= present {
		return
	}
	if end := obj.GetDeletionTimestamp().Add(time.Duration(*requested-present) * time.Second); end.After(now) {
		setGrace(obj, end, *requested)
	} else {
		setGrace(obj, now, min(*requested, 1))
	}
}

// IsRemovable reports whether an object is marked as deleted, and has no finalizer or grace period left to wait for.
func IsRemovable(rules *define.Erased, obj define.Object) bool {
	return obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 &&
		ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0) <= 0 && !rules.DelaysRemoval(obj)
}

// IsGCFinalizer reports whether a finalizer is one of the garbage collector's.
func IsGCFinalizer(name string) bool {
	return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
}

// SetGCFinalizer gives an object the one finalizer of the garbage collector that a delete's propagation policy calls for.
// It returns the warnings for the client.
func SetGCFinalizer(rules *define.Erased, obj define.Object, options *metav1.DeleteOptions) (warnings []string) {
	if rules.IgnoresPropagation {
		return nil
	}
	policy, orphan := options.PropagationPolicy, options.OrphanDependents //nolint:staticcheck // old clients still send it
	finalizers := obj.GetFinalizers()
	var wanted string
	switch {
	case policy == nil && orphan == nil:
		if !rules.OrphansByDefault || slices.ContainsFunc(finalizers, IsGCFinalizer) {
			return nil
		}
		wanted = metav1.FinalizerOrphanDependents
		warnings = rules.OrphanWarnings
	case ptr.Deref(orphan, false), ptr.Deref(policy, "") == metav1.DeletePropagationOrphan:
		wanted = metav1.FinalizerOrphanDependents
	case ptr.Deref(policy, "") == metav1.DeletePropagationForeground:
		wanted = metav1.FinalizerDeleteDependents
	}
	finalizers = slices.DeleteFunc(finalizers, func(name string) bool { return name != wanted && IsGCFinalizer(name) })
	if wanted != "" && !slices.Contains(finalizers, wanted) {
		finalizers = append(finalizers, wanted)
	}
	obj.SetFinalizers(finalizers)
	return warnings
}
