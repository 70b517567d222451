package batch

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/workload"
)

// CronJobs defines CronJob.
func CronJobs() *define.Erased {
	type T = *batchv1.CronJob
	template := func(c T) *corev1.PodTemplateSpec { return &c.Spec.JobTemplate.Spec.Template }
	return workload.Erase(define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: batchv1.SchemeGroupVersion, Kind: "CronJob", Plural: "cronjobs", ShortNames: []string{"cj"},
		},
		Default:        defaultCronJob,
		ValidateCreate: validateNewCronJob,
		Validate:       validateCronJob,
		Warn: func(c, old T) []string {
			if !workload.IsNewGeneration(c, old) {
				return nil
			}
			return append(workload.NameWarnings(c, old), sizeWarnings(jobSpecPath(), &c.Spec.JobTemplate.Spec)...)
		},
		Update: define.Update[T]{Validate: func(c, old T) field.ErrorList {
			if ptr.Equal(c.Spec.TimeZone, old.Spec.TimeZone) {
				return nil // the zone may have left the database since
			}
			return validateTimeZone(c.Spec.TimeZone)
		}},
		Subresources: workload.Status(define.Update[T]{}),
		PodTemplate:  template,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Schedule", "When it starts jobs, in cron's notation.", func(c T) string { return c.Spec.Schedule }),
			define.NewColumn("Timezone", "The time zone of the schedule.", func(c T) string {
				return ptr.Deref(c.Spec.TimeZone, "<none>")
			}),
			define.NewColumn("Suspend", "Whether it is kept from starting jobs.", suspendCell).Typed("boolean"),
			workload.CountColumn("Active", "The jobs that are running.", func(c T) int32 { return int32(len(c.Status.Active)) }),
			define.NewTimeColumn("Last Schedule", "The time since it last started a job.", lastScheduleCell),
			define.AgeColumn[T](),
			workload.ContainersColumn(template),
			workload.ImagesColumn(template),
			workload.SelectorColumn(func(c T) *metav1.LabelSelector { return c.Spec.JobTemplate.Spec.Selector }),
		},
	}, jobSpecPath().Child("template"))
}

func jobSpecPath() *field.Path { return field.NewPath("spec", "jobTemplate", "spec") }

func defaultCronJob(c *batchv1.CronJob) {
	define.OrValue(&c.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	define.OrPointer(&c.Spec.Suspend, false)
	define.OrPointer(&c.Spec.SuccessfulJobsHistoryLimit, 3)
	define.OrPointer(&c.Spec.FailedJobsHistoryLimit, 1)
	defaultFailurePolicy(c.Spec.JobTemplate.Spec.PodFailurePolicy)
}

func validateNewCronJob(c *batchv1.CronJob) field.ErrorList {
	errs := check.Errors(validateTimeZone(c.Spec.TimeZone))
	// The name of a job must fit in a label, and the controller adds 11 characters to make it.
	const maxLength = 63 - 11
	if len(c.Name) > maxLength {
		errs.Invalid(field.NewPath("metadata", "name"), c.Name, fmt.Sprintf("must have at most %d characters", maxLength))
	}
	return errs.List()
}

func validateCronJob(c *batchv1.CronJob) field.ErrorList {
	var errs check.Errors
	spec, path := &c.Spec, field.NewPath("spec")
	checkSchedule(&errs, path.Child("schedule"), spec.Schedule)
	check.OneOf(&errs, path.Child("concurrencyPolicy"), spec.ConcurrencyPolicy,
		batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	check.NotNegative(&errs, path.Child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	check.NotNegative(&errs, path.Child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit)
	check.NotNegative(&errs, path.Child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit)

	job, path := &spec.JobTemplate.Spec, jobSpecPath()
	checkJobSpec(&errs, path, job)
	if job.Selector != nil {
		errs.Invalid(path.Child("selector"), job.Selector, "is generated for each job")
	}
	if ptr.Deref(job.ManualSelector, false) {
		errs.Add(field.NotSupported(path.Child("manualSelector"), true, []string{"false"}))
	}
	return errs.List()
}

func suspendCell(c *batchv1.CronJob) string {
	if *c.Spec.Suspend {
		return "True"
	}
	return "False"
}

func lastScheduleCell(c *batchv1.CronJob, now time.Time) string {
	if c.Status.LastScheduleTime == nil {
		return "<none>"
	}
	return define.Age(c.Status.LastScheduleTime.Time, now)
}
