package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/workload"
)

// ReplicaSets defines ReplicaSet.
func ReplicaSets() *define.Erased {
	type T = *appsv1.ReplicaSet
	template := func(s T) *corev1.PodTemplateSpec { return &s.Spec.Template }
	scale := func(s T) define.Scale {
		return define.Scale{Desired: s.Spec.Replicas, Actual: s.Status.Replicas, Selector: s.Spec.Selector}
	}
	return workload.Erase(define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "ReplicaSet", Plural: "replicasets", ShortNames: []string{"rs"},
		},
		Default: func(s T) { define.OrPointer(&s.Spec.Replicas, 1) },
		Validate: func(s T) field.ErrorList {
			errs := checkReplication(*s.Spec.Replicas, s.Spec.MinReadySeconds)
			checkPods(&errs, s.Spec.Selector, &s.Spec.Template)
			return errs.List()
		},
		Warn: workload.NameWarnings[T],
		Update: define.Update[T]{
			Validate: func(s, old T) field.ErrorList { return validateSameSelector(s.Spec.Selector, old.Spec.Selector) },
		},
		Subresources: workload.Status(define.Update[T]{
			Prepare:  func(s, _ T) { s.Status.TerminatingReplicas = nil }, // its feature is off
			Validate: func(s, _ T) field.ErrorList { return validateReplicationStatus(&s.Status) },
		}),
		Scale:       scale,
		PodTemplate: template,
		Columns:     replicationColumns(scale, template, func(s T) int32 { return s.Status.ReadyReplicas }),
	}, workload.TemplatePath())
}

func checkReplication(replicas, minReadySeconds int32) (errs check.Errors) {
	workload.Counts{"replicas": replicas, "minReadySeconds": minReadySeconds}.Check(&errs, field.NewPath("spec"))
	return errs
}

func validateReplicationStatus(s *appsv1.ReplicaSetStatus) field.ErrorList {
	errs := checkReplicaStatus(s.ObservedGeneration, workload.Counts{
		"replicas": s.Replicas, "fullyLabeledReplicas": s.FullyLabeledReplicas,
		"readyReplicas": s.ReadyReplicas, "availableReplicas": s.AvailableReplicas,
	}, "fullyLabeledReplicas")
	return errs.List()
}

func replicationColumns[T define.Object](
	scale func(T) define.Scale, template func(T) *corev1.PodTemplateSpec, ready func(T) int32,
) []define.Column[T] {
	return []define.Column[T]{
		define.NameColumn[T](),
		workload.CountColumn("Desired", "The pods that are wanted.", func(obj T) int32 { return *scale(obj).Desired }),
		workload.CountColumn("Current", "The pods that exist.", func(obj T) int32 { return scale(obj).Actual }),
		workload.CountColumn("Ready", "The pods that are ready.", ready),
		define.AgeColumn[T](),
		workload.ContainersColumn(template),
		workload.ImagesColumn(template),
		workload.SelectorColumn(func(obj T) *metav1.LabelSelector { return scale(obj).Selector }),
	}
}
