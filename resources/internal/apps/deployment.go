package apps

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/workload"
)

// Deployments defines Deployment.
func Deployments() *define.Erased {
	type T = *appsv1.Deployment
	template := func(d T) *corev1.PodTemplateSpec { return &d.Spec.Template }
	return workload.Erase(define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "Deployment", Plural: "deployments", ShortNames: []string{"deploy"},
		},
		Default:    defaultDeployment,
		BeginWrite: requireNumberIn[T](appsv1.DeprecatedRollbackTo),
		Validate:   validateDeployment,
		Warn:       workload.NameWarnings[T],
		Update: define.Update[T]{
			Prepare: func(d, old T) {
				// The controller copies annotations to the ReplicaSets, so it has to see a change to them.
				if !maps.Equal(d.Annotations, old.Annotations) {
					d.Generation = old.Generation + 1
				}
			},
			Validate: func(d, old T) field.ErrorList { return validateSameSelector(d.Spec.Selector, old.Spec.Selector) },
		},
		Subresources: workload.Status(define.Update[T]{
			ResetFields: []string{"metadata.labels"},
			Prepare:     func(d, _ T) { d.Status.TerminatingReplicas = nil }, // its feature is off
			Validate:    validateDeploymentStatus,
		}),
		Scale: func(d T) define.Scale {
			return define.Scale{Desired: d.Spec.Replicas, Actual: d.Status.Replicas, Selector: d.Spec.Selector}
		},
		PodTemplate: template,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			readyColumn(func(d T) (int32, int32) { return d.Status.ReadyReplicas, *d.Spec.Replicas }),
			define.NewColumn("Up-to-date", "The pods made from the present template.", func(d T) int64 {
				return int64(d.Status.UpdatedReplicas)
			}),
			define.NewColumn("Available", "The pods that have been ready for long enough.", func(d T) int64 {
				return int64(d.Status.AvailableReplicas)
			}),
			define.AgeColumn[T](),
			workload.ContainersColumn(template),
			workload.ImagesColumn(template),
			workload.SelectorColumn(func(d T) *metav1.LabelSelector { return d.Spec.Selector }),
		},
	}, workload.TemplatePath())
}

func defaultDeployment(d *appsv1.Deployment) {
	define.OrPointer(&d.Spec.Replicas, 1)
	define.OrPointer(&d.Spec.RevisionHistoryLimit, 10)
	define.OrPointer(&d.Spec.ProgressDeadlineSeconds, 600)
	strategy := &d.Spec.Strategy
	define.OrValue(&strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		define.OrPointer(&strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		define.OrPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		define.OrPointer(&strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
}

func validateDeployment(d *appsv1.Deployment) field.ErrorList {
	var errs check.Errors
	spec, path := &d.Spec, field.NewPath("spec")
	workload.Counts{
		"replicas": *spec.Replicas, "minReadySeconds": spec.MinReadySeconds,
		"revisionHistoryLimit": *spec.RevisionHistoryLimit, "progressDeadlineSeconds": *spec.ProgressDeadlineSeconds,
	}.Check(&errs, path)
	if *spec.ProgressDeadlineSeconds <= spec.MinReadySeconds {
		errs.Invalid(path.Child("progressDeadlineSeconds"), *spec.ProgressDeadlineSeconds, "must be more than spec.minReadySeconds")
	}
	if revision, err := numberIn(d, appsv1.DeprecatedRollbackTo); err == nil {
		check.NotNegative(&errs, path.Child("rollback", "version"), &revision)
	}
	checkPods(&errs, spec.Selector, &spec.Template)
	checkDeploymentStrategy(&errs, path.Child("strategy"), spec.Strategy)
	return errs.List()
}

func checkDeploymentStrategy(errs *check.Errors, path *field.Path, strategy appsv1.DeploymentStrategy) {
	check.OneOf(errs, path, strategy.Type, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType)
	switch rolling, path := strategy.RollingUpdate, path.Child("rollingUpdate"); {
	case strategy.Type == appsv1.RecreateDeploymentStrategyType && rolling != nil:
		errs.Forbidden(path, "does not go with the type Recreate")
	case strategy.Type == appsv1.RollingUpdateDeploymentStrategyType:
		unavailable := workload.CheckIntOrPercentUpTo100(errs, path.Child("maxUnavailable"), rolling.MaxUnavailable)
		if surge := workload.CheckIntOrPercent(errs, path.Child("maxSurge"), rolling.MaxSurge); surge == 0 && unavailable == 0 {
			errs.Invalid(path.Child("maxUnavailable"), rolling.MaxUnavailable, bothZeroDetail)
		}
	}
}

const bothZeroDetail = "with both this and maxSurge at 0, no pod could ever be replaced"

func validateDeploymentStatus(d, old *appsv1.Deployment) field.ErrorList {
	s := &d.Status
	errs := checkReplicaStatus(s.ObservedGeneration, workload.Counts{
		"replicas": s.Replicas, "updatedReplicas": s.UpdatedReplicas, "readyReplicas": s.ReadyReplicas,
		"availableReplicas": s.AvailableReplicas, "unavailableReplicas": s.UnavailableReplicas,
	}, "updatedReplicas")
	checkCollisions(&errs, s.CollisionCount, old.Status.CollisionCount)
	return errs.List()
}
