// Package podsecurity holds pods to the security levels that their namespace's labels name.
package podsecurity

import (
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/coracle/coracle/resources/internal/define"
)

// latestMinor is what the version "latest" means: the Kubernetes that Coracle answers like.
const latestMinor = 34

// Reviewer is safe for concurrent use.
type Reviewer struct {
	evaluator func() (policy.Evaluator, error)
}

// New returns a reviewer, which builds its checks when a namespace first asks for them.
func New() *Reviewer {
	return &Reviewer{sync.OnceValues(func() (policy.Evaluator, error) {
		return policy.NewEvaluator(policy.DefaultChecks(), new(api.MajorMinorVersion(1, latestMinor)))
	})}
}

// Guard adds pod security to the Vet of namespaces, of pods and of whatever has a pod template.
func (r *Reviewer) Guard(d *define.Erased) {
	vet := d.Vet
	d.Vet = func(c define.Cluster, obj, old define.Object) error {
		if err := vet(c, obj, old); err != nil {
			return err
		}
		switch typed := obj.(type) {
		case *corev1.Namespace:
			before, _ := old.(*corev1.Namespace)
			return r.reviewNamespace(c, typed, before)
		case *corev1.Pod:
			if before, isUpdate := old.(*corev1.Pod); !isUpdate || changesImages(typed, before) {
				return r.reviewPod(c, obj, &corev1.PodTemplateSpec{ObjectMeta: typed.ObjectMeta, Spec: typed.Spec})
			}
		default:
			if d.PodTemplate != nil && d.PodTemplate(obj) != nil {
				return r.reviewPod(c, obj, d.PodTemplate(obj))
			}
		}
		return nil
	}
}

// changesImages tells the updates that run new code from those that a running pod must go on getting, such as a finalizer's removal.
func changesImages(pod, old *corev1.Pod) bool {
	sameImage := func(a, b corev1.Container) bool { return a.Image == b.Image }
	return !slices.EqualFunc(pod.Spec.Containers, old.Spec.Containers, sameImage) ||
		!slices.EqualFunc(pod.Spec.InitContainers, old.Spec.InitContainers, sameImage)
}

// policyOf falls back on the strictest level to enforce if that label is malformed.
func policyOf(namespace *corev1.Namespace) (api.Policy, field.ErrorList) {
	open := api.LevelVersion{Level: api.LevelPrivileged, Version: api.LatestVersion()}
	return api.PolicyToEvaluate(namespace.Labels, api.Policy{Enforce: open, Audit: open, Warn: open})
}

func (r *Reviewer) evaluate(level api.LevelVersion, metadata *metav1.ObjectMeta, spec *corev1.PodSpec) (policy.AggregateCheckResult, error) {
	if level.Level == api.LevelPrivileged {
		return policy.AggregateCheckResult{Allowed: true}, nil
	}
	evaluator, err := r.evaluator()
	if err != nil {
		return policy.AggregateCheckResult{}, err
	}
	return policy.AggregateCheckResults(evaluator.EvaluatePod(level, metadata, spec)), nil
}

// reviewPod enforces on pods alone. A template is only warned of, since its pods may yet be changed on their way in.
func (r *Reviewer) reviewPod(c define.Cluster, obj define.Object, pod *corev1.PodTemplateSpec) error {
	namespace, err := define.Get[*corev1.Namespace](c, corev1.Resource("namespaces"), "", obj.GetNamespace())
	if err != nil {
		return err
	}
	levels, _ := policyOf(namespace)
	var audit, enforce, warn string
	for _, mode := range []struct {
		level   api.LevelVersion
		finding *string
	}{{levels.Audit, &audit}, {levels.Enforce, &enforce}, {levels.Warn, &warn}} {
		result, err := r.evaluate(mode.level, &pod.ObjectMeta, &pod.Spec)
		if err != nil {
			return err
		}
		if !result.Allowed {
			*mode.finding = fmt.Sprintf("PodSecurity %q: %s", mode.level, result.ForbiddenDetail())
		}
	}
	if audit != "" {
		c.Audit(obj, "violates "+audit)
	}
	if _, isPod := obj.(*corev1.Pod); isPod && enforce != "" {
		return define.Refuse("violates %s", enforce)
	}
	if warn != "" {
		c.Warn("would violate " + warn)
	}
	return nil
}
