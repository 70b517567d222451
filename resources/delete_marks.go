package resources

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// longestGrace keeps a deletion timestamp within what can be written down.
const longestGrace = 100 * 365 * 24 * 60 * 60

// markDeleted sets what a deleted object shows for as long as it stays.
func (req *Request) markDeleted(obj Object, options *metav1.DeleteOptions, now time.Time) error {
	d := req.Resource.definition
	if !d.OwnsNothing {
		req.choosePropagation(obj, options)
	}
	asked := options.GracePeriodSeconds
	if asked != nil && *asked < 0 {
		asked = new(int64(1))
	}
	if obj.GetDeletionTimestamp() != nil {
		shortenGrace(obj, asked, now)
		return nil
	}
	var grace int64
	if d.GracePeriod != nil {
		grace = min(d.GracePeriod(obj, asked), longestGrace)
	}
	setGrace(obj, now.Add(time.Duration(grace)*time.Second), grace)
	if generation := obj.GetGeneration(); generation > 0 {
		obj.SetGeneration(generation + 1)
	}
	if err := d.BeginDelete(obj); err != nil {
		return apierrors.NewForbidden(req.Resource.groupResource(), req.Name, err)
	}
	return nil
}

func setGrace(obj Object, end time.Time, seconds int64) {
	obj.SetDeletionTimestamp(&metav1.Time{Time: end})
	obj.SetDeletionGracePeriodSeconds(&seconds)
}

// shortenGrace counts a shorter period from the first delete. Only a period of zero ends the wait for the kubelet.
func shortenGrace(obj Object, asked *int64, now time.Time) {
	present := ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0)
	if asked == nil || *asked >= present {
		return
	}
	if end := obj.GetDeletionTimestamp().Add(time.Duration(*asked-present) * time.Second); end.After(now) {
		setGrace(obj, end, *asked)
	} else {
		setGrace(obj, now, min(*asked, 1))
	}
}

func isCollectorFinalizer(name string) bool {
	return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
}

// choosePropagation leaves the garbage collector the one finalizer that the options call for, if they choose a policy.
func (req *Request) choosePropagation(obj Object, options *metav1.DeleteOptions) {
	policy, orphan := options.PropagationPolicy, options.OrphanDependents //nolint:staticcheck // old clients still send it
	finalizers := obj.GetFinalizers()
	var wanted string
	switch {
	case policy == nil && orphan == nil:
		if !req.Resource.definition.OrphansByDefault || slices.ContainsFunc(finalizers, isCollectorFinalizer) {
			return
		}
		wanted = metav1.FinalizerOrphanDependents
		req.warn(req.Resource.definition.OrphanWarnings...)
	case ptr.Deref(orphan, false), ptr.Deref(policy, "") == metav1.DeletePropagationOrphan:
		wanted = metav1.FinalizerOrphanDependents
	case ptr.Deref(policy, "") == metav1.DeletePropagationForeground:
		wanted = metav1.FinalizerDeleteDependents
	}
	finalizers = slices.DeleteFunc(finalizers, func(name string) bool { return name != wanted && isCollectorFinalizer(name) })
	if wanted != "" && !slices.Contains(finalizers, wanted) {
		finalizers = append(finalizers, wanted)
	}
	obj.SetFinalizers(finalizers)
}
