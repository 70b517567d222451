package policy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/core/pods"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/objectmeta"
)

// maxDisruptedPods bounds the evictions that a budget remembers while its controller is away.
const maxDisruptedPods = 2000

// Eviction defines pods/eviction, which deletes a pod if its disruption budget allows.
func Eviction() *define.Action {
	return &define.Action{
		Name: "eviction", Kind: "Eviction",
		Versions: []schema.GroupVersion{policyv1.SchemeGroupVersion, {Group: policyv1.GroupName, Version: "v1beta1"}},
		New:      func(schema.GroupVersion) runtime.Object { return new(policyv1.Eviction) },
		Run:      evict,
	}
}

func evict(c define.Client, namespace, name string, request runtime.Object) (*metav1.Status, error) {
	options := new(ptr.Deref(request.(*policyv1.Eviction).DeleteOptions, metav1.DeleteOptions{}))
	if errs := metavalidation.ValidateDeleteOptions(options); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", errs)
	}
	if len(options.DryRun) > 0 {
		c.MakeDryRun()
	}
	podResource := corev1.Resource("pods")
	var chargedFor types.UID
	for {
		checked, err := define.Get[*corev1.Pod](c, podResource, namespace, name)
		if err != nil {
			return nil, err
		}
		if objectmeta.CheckPreconditions(checked, options.Preconditions) != nil {
			return nil, apierrors.NewConflict(corev1.Resource("Pod"), name,
				errors.New("the preconditions are for another uid or resourceVersion"))
		}
		uid, version := checked.UID, checked.ResourceVersion
		if chargedFor != uid {
			if charged, err := chargeBudget(c, checked); err != nil {
				return nil, err
			} else if charged {
				chargedFor = uid
			}
		}
		// If the budget was not charged, a pod that has changed is checked again, since it may have become ready.
		errChanged := errors.New("changed")
		err = define.Edit(c, podResource, namespace, name, "status", func(pod *corev1.Pod) error {
			if pod.UID != chargedFor && pod.ResourceVersion != version {
				return errChanged
			}
			pods.SetCondition(pod, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
				Reason: "EvictionByEvictionAPI", Message: "the pod is being evicted",
			}, c.Now())
			return nil
		})
		if err == nil {
			options.Preconditions = &metav1.Preconditions{UID: &uid}
			return &metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}, c.Delete(podResource, namespace, name, options)
		} else if !errors.Is(err, errChanged) {
			return nil, err
		}
	}
}

// chargeBudget refuses the eviction of a pod or allows it, and reports whether that used up some of a budget.
func chargeBudget(c define.Client, pod *corev1.Pod) (charged bool, err error) {
	if pod.DeletionTimestamp != nil ||
		slices.Contains([]corev1.PodPhase{corev1.PodPending, corev1.PodSucceeded, corev1.PodFailed}, pod.Status.Phase) {
		return false, nil
	}
	budgets := policyv1.Resource("poddisruptionbudgets")
	var matching []*policyv1.PodDisruptionBudget
	err = define.Each(c, budgets, pod.Namespace, "", func(budget *policyv1.PodDisruptionBudget) error {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			matching = append(matching, budget)
		}
		return err
	})
	switch {
	case err != nil || len(matching) == 0:
		return false, err
	case len(matching) > 1:
		return false, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: fmt.Sprintf("the pod is under both disruption budgets %s and %s, and can be evicted under only one",
				matching[0].Name, matching[1].Name),
		}}
	case !pods.IsReady(pod) && allowsUnreadyEviction(matching[0]):
		return false, nil
	}
	return true, define.Edit(c, budgets, pod.Namespace, matching[0].Name, "status", func(budget *policyv1.PodDisruptionBudget) error {
		return recordDisruption(budget, pod.Name, c.Now())
	})
}

func allowsUnreadyEviction(budget *policyv1.PodDisruptionBudget) bool {
	return ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
}

func recordDisruption(budget *policyv1.PodDisruptionBudget, pod string, now metav1.Time) error {
	status := &budget.Status
	switch {
	case status.ObservedGeneration < budget.Generation:
		return overBudget(10, "the disruption controller has yet to work out budget %s", budget.Name)
	case len(status.DisruptedPods) > maxDisruptedPods:
		return apierrors.NewForbidden(policyv1.Resource("poddisruptionbudget"),
			budget.Name, errors.New("too many evictions await the disruption controller"))
	case status.DisruptionsAllowed <= 0:
		return overBudget(0, "budget %s wants %d healthy pods and has %d", budget.Name, status.DesiredHealthy, status.CurrentHealthy)
	}
	if status.DisruptedPods == nil {
		status.DisruptedPods = map[string]metav1.Time{}
	}
	status.DisruptedPods[pod] = now
	status.DisruptionsAllowed--
	if status.DisruptionsAllowed == 0 {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, LastTransitionTime: now,
			Reason: policyv1.InsufficientPodsReason, ObservedGeneration: status.ObservedGeneration,
		})
	}
	return nil
}

func overBudget(retrySeconds int, format string, args ...any) error {
	why := fmt.Sprintf(format, args...)
	refusal := apierrors.NewTooManyRequests("the pod's disruption budget does not allow its eviction: "+why, retrySeconds)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: why}}
	return refusal
}
