package batch

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/workload"
)

type conditionSet = sets.Set[batchv1.JobConditionType]

func trueConditions(j *batchv1.Job) conditionSet {
	found := conditionSet{}
	for _, condition := range j.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			found.Insert(condition.Type)
		}
	}
	return found
}

func isFinished(conditions conditionSet) bool {
	return conditions.HasAny(batchv1.JobComplete, batchv1.JobFailed)
}

// statusChange is one write of a job's status. The spec may have changed since the last one,
// so a rule that depends on the spec looks only at what this write changes.
type statusChange struct {
	check.Errors
	path                      *field.Path
	spec                      *batchv1.JobSpec
	status, old               *batchv1.JobStatus
	conditions, oldConditions conditionSet
}

// validateJobStatus holds any controller that manages a job to the life cycle that clients rely on.
func validateJobStatus(j, old *batchv1.Job) field.ErrorList {
	c := statusChange{
		path: field.NewPath("status"), spec: &j.Spec, status: &j.Status, old: &old.Status,
		conditions: trueConditions(j), oldConditions: trueConditions(old),
	}
	c.checkCounts()
	c.checkUncounted()
	c.checkConditions()
	c.checkStartTime()
	c.checkCompletionTime()
	c.checkIndexLists()
	return c.List()
}

const finishedDetail = "a finished job has no such pods"

func (c *statusChange) checkCounts() {
	counts := workload.Counts{
		"active": c.status.Active, "succeeded": c.status.Succeeded, "failed": c.status.Failed,
		"terminating": ptr.Deref(c.status.Terminating, 0), "ready": ptr.Deref(c.status.Ready, 0),
	}
	counts.Check(&c.Errors, c.path)
	if c.status.Ready != nil {
		counts.CheckWithin(&c.Errors, c.path, "active", "ready")
	}
	workload.CheckNotDecreasing(&c.Errors, "failed", c.status.Failed, c.old.Failed)
	if !isElastic(c.spec) {
		workload.CheckNotDecreasing(&c.Errors, "succeeded", c.status.Succeeded, c.old.Succeeded)
	}
	for _, name := range []string{"active", "terminating"} {
		if counts[name] > 0 && isFinished(c.conditions) {
			c.Invalid(c.path.Child(name), counts[name], finishedDetail)
		}
	}
}

func (c *statusChange) checkUncounted() {
	pods, path := ptr.Deref(c.status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}), c.path.Child("uncountedTerminatedPods")
	seen := sets.New[types.UID]()
	checkUIDs := func(path *field.Path, uids []types.UID) {
		for i, uid := range uids {
			if uid == "" {
				c.Invalid(path.Index(i), uid, "must not be empty")
			} else {
				check.Unique(&c.Errors, path.Index(i), seen, uid)
			}
		}
	}
	checkUIDs(path.Child("succeeded"), pods.Succeeded)
	checkUIDs(path.Child("failed"), pods.Failed)
	if len(pods.Succeeded)+len(pods.Failed) > 0 && isFinished(c.conditions) {
		c.Invalid(path, field.OmitValueType{}, finishedDetail)
	}
}

// checkConditions lets a job move towards either success or failure, one condition at a time or both at once, and never back.
func (c *statusChange) checkConditions() {
	refuse := func(problem string) { c.Invalid(c.path.Child("conditions"), field.OmitValueType{}, problem) }
	success := []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	failure := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	if c.conditions.HasAny(success...) && c.conditions.HasAny(failure...) {
		refuse("a job cannot both succeed and fail")
	}
	for _, way := range [][]batchv1.JobConditionType{success, failure} {
		if c.conditions.Has(way[1]) && !c.conditions.Has(way[0]) {
			refuse(fmt.Sprintf("%s needs %s to be true", way[1], way[0]))
		}
		for _, step := range way {
			if c.oldConditions.Has(step) && !c.conditions.Has(step) {
				refuse(fmt.Sprintf("%s must stay true", step))
			}
		}
	}
}

func (c *statusChange) checkStartTime() {
	path, start := c.path.Child("startTime"), c.status.StartTime
	isResumed := func(condition batchv1.JobCondition) bool {
		return condition.Type == batchv1.JobSuspended && condition.Status == corev1.ConditionFalse
	}
	resumes := c.oldConditions.Has(batchv1.JobSuspended) && slices.ContainsFunc(c.status.Conditions, isResumed)
	moves := c.old.StartTime != nil && !start.Equal(c.old.StartTime)
	finishes := isFinished(c.conditions) && !isFinished(c.oldConditions)
	neverRuns := *c.spec.Suspend && ptr.Equal(c.spec.Completions, new(int32(0)))
	switch {
	case moves && !*c.spec.Suspend && !resumes:
		c.Required(path, "can change only while the job is suspended, or as it resumes")
	case start == nil && (finishes || moves && isFinished(c.conditions)) && !neverRuns:
		c.Required(path, "a finished job needs it")
	}
}

func (c *statusChange) checkCompletionTime() {
	path, end := c.path.Child("completionTime"), c.status.CompletionTime
	if end == nil {
		if c.conditions.Has(batchv1.JobComplete) {
			c.Required(path, "a complete job needs it")
		}
		return
	}
	switch {
	case !c.conditions.Has(batchv1.JobComplete):
		c.Invalid(path, end, "needs the condition Complete")
	case end.Before(c.status.StartTime):
		c.Invalid(path, end, "must not be before status.startTime")
	case c.old.CompletionTime != nil:
		c.Immutable(path, end, c.old.CompletionTime)
	}
}

func (c *statusChange) checkIndexLists() {
	completed, failed := c.status.CompletedIndexes, ptr.Deref(c.status.FailedIndexes, "")
	completedPath, failedPath := c.path.Child("completedIndexes"), c.path.Child("failedIndexes")
	read := func(path *field.Path, list, old string) indexes {
		if list != old {
			return checkIndexes(&c.Errors, path, list, ptr.Deref(c.spec.Completions, 0))
		}
		stored, _ := parseIndexes(list) // valid when it was written, though the job may have shrunk since
		return stored
	}
	if completed != "" && !isIndexed(c.spec) {
		c.Invalid(completedPath, completed, onlyIndexed)
		completed = ""
	}
	if c.status.FailedIndexes != nil && c.spec.BackoffLimitPerIndex == nil {
		c.Invalid(failedPath, failed, "needs spec.backoffLimitPerIndex")
		failed = ""
	}
	if read(completedPath, completed, c.old.CompletedIndexes).overlaps(read(failedPath, failed, ptr.Deref(c.old.FailedIndexes, ""))) {
		c.Invalid(failedPath, failed, "must have no index that status.completedIndexes has")
	}
}
