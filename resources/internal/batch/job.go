package batch

import (
	"fmt"
	"math"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/workload"
)

// Jobs defines Job.
func Jobs() *define.Erased {
	type T = *batchv1.Job
	template := func(j T) *corev1.PodTemplateSpec { return &j.Spec.Template }
	return workload.Erase(define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: batchv1.SchemeGroupVersion, Kind: "Job", Plural: "jobs", OrphansByDefault: true,
			OrphanWarnings: []string{"the job's pods are left behind; delete it with propagationPolicy=Background to remove them too"},
		},
		Default:        defaultJob,
		PrepareCreate:  generateSelector,
		ValidateCreate: validateHostNames,
		Validate:       validateJob,
		Warn: func(j, old T) []string {
			if !workload.IsNewGeneration(j, old) {
				return nil
			}
			return append(workload.NameWarnings(j, old), sizeWarnings(field.NewPath("spec"), &j.Spec)...)
		},
		Update:       define.Update[T]{Validate: validateJobUpdate},
		Subresources: workload.Status(define.Update[T]{Prepare: func(j, _ T) { shareLabels(j) }, Validate: validateJobStatus}),
		PodTemplate:  template,
		Fields: func(j T) map[string]string {
			return map[string]string{"status.successful": strconv.Itoa(int(j.Status.Succeeded))}
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Status", "How far the job has come.", jobPhase),
			define.NewColumn("Completions", "The pods that have succeeded, out of those needed.", jobCompletions),
			define.NewTimeColumn("Duration", "The time from its start until it completed, or until now.", jobDuration),
			define.AgeColumn[T](),
			workload.ContainersColumn(template),
			workload.ImagesColumn(template),
			workload.SelectorColumn(func(j T) *metav1.LabelSelector { return j.Spec.Selector }),
		},
	}, workload.TemplatePath())
}

func defaultJob(j *batchv1.Job) {
	spec := &j.Spec
	if spec.Parallelism == nil {
		define.OrPointer(&spec.Completions, 1)
	}
	define.OrPointer(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		define.OrPointer(&spec.BackoffLimit, math.MaxInt32)
	}
	define.OrPointer(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		define.OrPointer(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	define.OrPointer(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	define.OrPointer(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	define.OrPointer(&spec.Suspend, false)
	define.OrPointer(&spec.ManualSelector, false)
	defaultFailurePolicy(spec.PodFailurePolicy)
	shareLabels(j)
}

func jobPhase(j *batchv1.Job) string {
	conditions := trueConditions(j)
	for _, end := range []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed} {
		if conditions.Has(end) {
			return string(end)
		}
	}
	if j.DeletionTimestamp != nil {
		return "Terminating"
	}
	for _, stage := range []batchv1.JobConditionType{batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet} {
		if conditions.Has(stage) {
			return string(stage)
		}
	}
	return "Running"
}

func jobCompletions(j *batchv1.Job) string {
	if j.Spec.Completions == nil && *j.Spec.Parallelism > 1 {
		return fmt.Sprintf("%d/1 of %d", j.Status.Succeeded, *j.Spec.Parallelism)
	}
	return fmt.Sprintf("%d/%d", j.Status.Succeeded, ptr.Deref(j.Spec.Completions, 1))
}

func jobDuration(j *batchv1.Job, now time.Time) string {
	if j.Status.StartTime == nil {
		return ""
	}
	return duration.HumanDuration(ptr.Deref(j.Status.CompletionTime, metav1.NewTime(now)).Sub(j.Status.StartTime.Time))
}
