package apps

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/pod"
	"github.com/coracle/coracle/resources/internal/workload"
)

// checkPods validates the selector and the template of a workload that keeps its pods running.
func checkPods(errs *check.Errors, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	path := field.NewPath("spec", "selector")
	if selector == nil {
		errs.Required(path, "")
	}
	if err := checkSelector(errs, selector, template); err != nil {
		errs.Invalid(path, selector, "is not a valid selector")
		return
	}
	checkLongRunningTemplate(errs, template)
}

// checkSelector also returns the reason why a selector cannot be used at all.
func checkSelector(errs *check.Errors, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) error {
	path := field.NewPath("spec", "selector")
	errs.LabelSelector(path, selector)
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return err
	}
	if parsed.Empty() {
		errs.Invalid(path, selector, "must not be empty, which would select every pod")
	}
	workload.CheckSelected(errs, parsed, template)
	return nil
}

// checkLongRunningTemplate validates a template for pods that are never meant to end.
func checkLongRunningTemplate(errs *check.Errors, template *corev1.PodTemplateSpec) {
	pod.CheckTemplate(errs, workload.TemplatePath(), template)
	path := workload.TemplatePath().Child("spec")
	check.OneOf(errs, path.Child("restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if template.Spec.ActiveDeadlineSeconds != nil {
		errs.Forbidden(path.Child("activeDeadlineSeconds"), "these pods are kept running; use a Job for pods that end")
	}
}

func validateSameSelector(selector, old *metav1.LabelSelector) field.ErrorList {
	var errs check.Errors
	errs.Immutable(field.NewPath("spec", "selector"), selector, old)
	return errs.List()
}

// checkStatus validates what every status here has: counts, and the generation that they were made for.
func checkStatus(observedGeneration int64, counts workload.Counts) (errs check.Errors) {
	check.NotNegative(&errs, field.NewPath("status", "observedGeneration"), &observedGeneration)
	counts.Check(&errs, field.NewPath("status"))
	return errs
}

// checkReplicaStatus adds that the ready pods, the available ones and the named others are among the replicas.
func checkReplicaStatus(observedGeneration int64, counts workload.Counts, others ...string) check.Errors {
	errs, path := checkStatus(observedGeneration, counts), field.NewPath("status")
	counts.CheckWithin(&errs, path, "replicas", append(others, "readyReplicas", "availableReplicas")...)
	counts.CheckWithin(&errs, path, "readyReplicas", "availableReplicas")
	return errs
}

// checkCollisions guards the count that goes into the hash of a template: taken back, it would repeat a collision.
func checkCollisions(errs *check.Errors, count, old *int32) {
	workload.CheckNotDecreasing(errs, "collisionCount", ptr.Deref(count, 0), ptr.Deref(old, 0))
}

func readyColumn[T define.Object](counts func(T) (ready, wanted int32)) define.Column[T] {
	return define.NewColumn("Ready", "The pods that are ready, out of those wanted.", func(obj T) string {
		ready, wanted := counts(obj)
		return fmt.Sprintf("%d/%d", ready, wanted)
	})
}
