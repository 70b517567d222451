package batch

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/pod"
)

// These limits keep the lists of indexes in a job's status small enough to store.
const (
	highCompletions = 100_000
	// maxWithHighCompletions bounds the running and the failed indexes of a job that has more than highCompletions.
	maxWithHighCompletions = 10_000
)

const onlyIndexed = "needs the completionMode Indexed"

func isIndexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func validateJob(j *batchv1.Job) field.ErrorList {
	var errs check.Errors
	checkJobSelector(&errs, j)
	checkJobSpec(&errs, field.NewPath("spec"), &j.Spec)
	return errs.List()
}

// validateHostNames makes sure that each pod of an indexed job can be called NAME-INDEX.
func validateHostNames(j *batchv1.Job) field.ErrorList {
	var errs check.Errors
	if completions := ptr.Deref(j.Spec.Completions, 0); isIndexed(&j.Spec) && completions > 0 {
		if last := fmt.Sprintf("%s-%d", j.Name, completions-1); len(validation.IsDNS1123Label(last)) > 0 {
			errs.Invalid(field.NewPath("metadata", "name"), j.Name,
				"with a pod's index after it, it must be a DNS label of at most 63 characters")
		}
	}
	return errs.List()
}

// checkJobSpec validates all but the selector. In a CronJob the spec has no defaults.
func checkJobSpec(errs *check.Errors, path *field.Path, spec *batchv1.JobSpec) {
	check.NotNegative(errs, path.Child("parallelism"), spec.Parallelism)
	check.NotNegative(errs, path.Child("completions"), spec.Completions)
	check.NotNegative(errs, path.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	check.NotNegative(errs, path.Child("backoffLimit"), spec.BackoffLimit)
	check.NotNegative(errs, path.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	check.NotNegative(errs, path.Child("maxFailedIndexes"), spec.MaxFailedIndexes)
	check.NotNegative(errs, path.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		errs.Required(path.Child("backoffLimitPerIndex"), "maxFailedIndexes needs it")
	}
	if spec.ManagedBy != nil {
		errs.Add(validation.IsDomainPrefixedPath(path.Child("managedBy"), *spec.ManagedBy)...)
		if len(*spec.ManagedBy) > validation.DNS1123LabelMaxLength {
			errs.Add(field.TooLong(path.Child("managedBy"), "", validation.DNS1123LabelMaxLength))
		}
	}
	checkCompletionMode(errs, path, spec)
	checkFailurePolicy(errs, path.Child("podFailurePolicy"), spec)
	checkSuccessPolicy(errs, path.Child("successPolicy"), spec)
	if policy := spec.PodReplacementPolicy; policy != nil && spec.PodFailurePolicy != nil {
		check.OneOf(errs, path.Child("podReplacementPolicy"), *policy, batchv1.Failed)
	} else if policy != nil {
		check.OneOf(errs, path.Child("podReplacementPolicy"), *policy, batchv1.Failed, batchv1.TerminatingOrFailed)
	}
	pod.CheckTemplate(errs, path.Child("template"), &spec.Template)
	checkRestartPolicy(errs, path.Child("template", "spec", "restartPolicy"), spec)
}

func checkCompletionMode(errs *check.Errors, path *field.Path, spec *batchv1.JobSpec) {
	mode := ptr.Deref(spec.CompletionMode, batchv1.NonIndexedCompletion)
	check.OneOf(errs, path.Child("completionMode"), mode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	switch mode {
	case batchv1.IndexedCompletion:
		checkIndexedSize(errs, path, spec)
	case batchv1.NonIndexedCompletion:
		if spec.BackoffLimitPerIndex != nil {
			errs.Invalid(path.Child("backoffLimitPerIndex"), *spec.BackoffLimitPerIndex, onlyIndexed)
		}
		if spec.MaxFailedIndexes != nil {
			errs.Invalid(path.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, onlyIndexed)
		}
	}
}

func checkIndexedSize(errs *check.Errors, path *field.Path, spec *batchv1.JobSpec) {
	limit := int32(highCompletions)
	if ptr.Deref(spec.Completions, 0) > highCompletions && spec.BackoffLimitPerIndex != nil {
		limit = maxWithHighCompletions
		if spec.MaxFailedIndexes == nil {
			errs.Required(path.Child("maxFailedIndexes"),
				fmt.Sprintf("is needed with backoffLimitPerIndex and over %d completions", highCompletions))
		}
	}
	if spec.Completions == nil {
		errs.Required(path.Child("completions"), "an indexed job needs it")
	}
	checkAtMost(errs, path.Child("parallelism"), spec.Parallelism, limit)
	checkAtMost(errs, path.Child("maxFailedIndexes"), spec.MaxFailedIndexes, min(limit, ptr.Deref(spec.Completions, limit)))
}

func checkAtMost(errs *check.Errors, path *field.Path, number *int32, limit int32) {
	if number != nil && *number > limit {
		errs.Invalid(path, *number, fmt.Sprintf("must be at most %d in this job", limit))
	}
}

func checkRestartPolicy(errs *check.Errors, path *field.Path, spec *batchv1.JobSpec) {
	switch policy := spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways: // the default, so most likely left out
		errs.Required(path, "must be OnFailure or Never")
	case policy == corev1.RestartPolicyOnFailure && spec.PodFailurePolicy != nil:
		errs.Invalid(path, policy, "must be Never with a podFailurePolicy")
	default:
		check.OneOf(errs, path, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}
}

func sizeWarnings(path *field.Path, spec *batchv1.JobSpec) []string {
	if isIndexed(spec) && ptr.Deref(spec.Completions, 0) > highCompletions && ptr.Deref(spec.Parallelism, 0) > maxWithHighCompletions {
		return []string{path.String() + ": with so many completions and so much parallelism, the status may grow too large to store"}
	}
	return nil
}

func validateJobUpdate(j, old *batchv1.Job) field.ErrorList {
	var errs check.Errors
	spec, was, path := &j.Spec, &old.Spec, field.NewPath("spec")
	errs.Immutable(path.Child("selector"), spec.Selector, was.Selector)
	errs.Immutable(path.Child("completionMode"), spec.CompletionMode, was.CompletionMode)
	errs.Immutable(path.Child("podFailurePolicy"), spec.PodFailurePolicy, was.PodFailurePolicy)
	errs.Immutable(path.Child("successPolicy"), spec.SuccessPolicy, was.SuccessPolicy)
	errs.Immutable(path.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, was.BackoffLimitPerIndex)
	errs.Immutable(path.Child("managedBy"), spec.ManagedBy, was.ManagedBy)
	switch {
	case !isIndexed(spec):
		errs.Immutable(path.Child("completions"), spec.Completions, was.Completions)
	case spec.Completions != nil && !ptr.Equal(spec.Completions, was.Completions) && !isElastic(spec):
		errs.Invalid(path.Child("completions"), *spec.Completions, "can change only to the value of spec.parallelism")
	}
	if *was.Suspend && old.Status.StartTime == nil {
		errs.Immutable(path.Child("template"), withoutPlacement(spec.Template), withoutPlacement(was.Template))
	} else {
		errs.Immutable(path.Child("template"), &spec.Template, &was.Template)
	}
	return errs.List()
}

// isElastic reports whether a job runs all its indexes at once, which lets it be resized.
func isElastic(spec *batchv1.JobSpec) bool {
	return isIndexed(spec) && ptr.Equal(spec.Completions, spec.Parallelism)
}

// withoutPlacement leaves out what a queue may still decide about a suspended job that has never run.
func withoutPlacement(template corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	affinity := ptr.Deref(template.Spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = nil
	template.Labels, template.Annotations, template.Spec.Affinity = nil, nil, &affinity
	template.Spec.NodeSelector, template.Spec.Tolerations, template.Spec.SchedulingGates = nil, nil, nil
	return &template
}
