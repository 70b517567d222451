package apps

import (
	"math"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/workload"
)

// DaemonSets defines DaemonSet.
func DaemonSets() *define.Erased {
	type T = *appsv1.DaemonSet
	template := func(d T) *corev1.PodTemplateSpec { return &d.Spec.Template }
	return workload.Erase(define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "DaemonSet", Plural: "daemonsets", ShortNames: []string{"ds"},
		},
		Default:       defaultDaemonSet,
		BeginWrite:    requireNumberIn[T](appsv1.DeprecatedTemplateGeneration),
		PrepareCreate: func(d T) { setTemplateGeneration(d, max(templateGeneration(d), 1)) },
		Validate:      validateDaemonSet,
		Update: define.Update[T]{
			Prepare:  updateTemplateGeneration,
			Validate: func(d, old T) field.ErrorList { return validateSameSelector(d.Spec.Selector, old.Spec.Selector) },
		},
		Subresources: workload.Status(define.Update[T]{
			Prepare:  func(d, old T) { setTemplateGeneration(d, templateGeneration(old)) },
			Validate: validateDaemonSetStatus,
		}),
		PodTemplate: template,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			workload.CountColumn("Desired", "The nodes that should run the pod.", func(d T) int32 {
				return d.Status.DesiredNumberScheduled
			}),
			workload.CountColumn("Current", "Those of them that do.", func(d T) int32 { return d.Status.CurrentNumberScheduled }),
			workload.CountColumn("Ready", "Those on which it is ready.", func(d T) int32 { return d.Status.NumberReady }),
			workload.CountColumn("Up-to-date", "Those on which it has the present template.", func(d T) int32 {
				return d.Status.UpdatedNumberScheduled
			}),
			workload.CountColumn("Available", "Those on which it has been ready for long enough.", func(d T) int32 {
				return d.Status.NumberAvailable
			}),
			define.NewColumn("Node Selector", "The labels that a node must have.", func(d T) string {
				return labels.FormatLabels(d.Spec.Template.Spec.NodeSelector)
			}),
			define.AgeColumn[T](),
			workload.ContainersColumn(template),
			workload.ImagesColumn(template),
			workload.SelectorColumn(func(d T) *metav1.LabelSelector { return d.Spec.Selector }),
		},
	}, workload.TemplatePath())
}

func defaultDaemonSet(d *appsv1.DaemonSet) {
	if !metav1.HasAnnotation(d.ObjectMeta, appsv1.DeprecatedTemplateGeneration) {
		setTemplateGeneration(d, 0) // so that it is among the writer's managed fields, as in Kubernetes
	}
	define.OrPointer(&d.Spec.RevisionHistoryLimit, 10)
	strategy := &d.Spec.UpdateStrategy
	define.OrValue(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		define.OrPointer(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		define.OrPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		define.OrPointer(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

// templateGeneration counts the templates that a DaemonSet has had. The controller labels pods with it.
func templateGeneration(d *appsv1.DaemonSet) int64 {
	generation, _ := numberIn(d, appsv1.DeprecatedTemplateGeneration) // BeginWrite has refused anything else
	return generation
}

func setTemplateGeneration(d *appsv1.DaemonSet, generation int64) {
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.FormatInt(generation, 10))
}

func updateTemplateGeneration(d, old *appsv1.DaemonSet) {
	generation := templateGeneration(old)
	if generation < math.MaxInt64 && !equality.Semantic.DeepEqual(&d.Spec.Template, &old.Spec.Template) {
		generation++
	}
	setTemplateGeneration(d, generation)
}

func validateDaemonSet(d *appsv1.DaemonSet) field.ErrorList {
	var errs check.Errors
	spec, path := &d.Spec, field.NewPath("spec")
	workload.Counts{"minReadySeconds": spec.MinReadySeconds, "revisionHistoryLimit": *spec.RevisionHistoryLimit}.Check(&errs, path)
	_ = checkSelector(&errs, spec.Selector, &spec.Template) // the faults of its parts are in errs
	checkLongRunningTemplate(&errs, &spec.Template)

	strategy, path := spec.UpdateStrategy, path.Child("updateStrategy")
	check.OneOf(&errs, path, strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		checkDaemonRollout(&errs, path.Child("rollingUpdate"), strategy.RollingUpdate)
	}
	return errs.List()
}

func checkDaemonRollout(errs *check.Errors, path *field.Path, rolling *appsv1.RollingUpdateDaemonSet) {
	unavailable := workload.CheckIntOrPercentUpTo100(errs, path.Child("maxUnavailable"), rolling.MaxUnavailable)
	switch surge := workload.CheckIntOrPercentUpTo100(errs, path.Child("maxSurge"), rolling.MaxSurge); {
	case surge == 0 && unavailable == 0:
		errs.Required(path.Child("maxUnavailable"), bothZeroDetail)
	case surge != 0 && unavailable != 0:
		errs.Invalid(path.Child("maxSurge"), rolling.MaxSurge, "needs maxUnavailable to be 0")
	}
}

func validateDaemonSetStatus(d, old *appsv1.DaemonSet) field.ErrorList {
	s := &d.Status
	errs := checkStatus(s.ObservedGeneration, workload.Counts{
		"currentNumberScheduled": s.CurrentNumberScheduled, "desiredNumberScheduled": s.DesiredNumberScheduled,
		"updatedNumberScheduled": s.UpdatedNumberScheduled, "numberMisscheduled": s.NumberMisscheduled,
		"numberReady": s.NumberReady, "numberAvailable": s.NumberAvailable, "numberUnavailable": s.NumberUnavailable,
	})
	checkCollisions(&errs, s.CollisionCount, old.Status.CollisionCount)
	return errs.List()
}
