package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/volume"
	"github.com/coracle/coracle/resources/internal/workload"
)

// StatefulSets defines StatefulSet.
func StatefulSets() *define.Erased {
	type T = *appsv1.StatefulSet
	template := func(s T) *corev1.PodTemplateSpec { return &s.Spec.Template }
	return workload.Erase(define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "StatefulSet", Plural: "statefulsets", ShortNames: []string{"sts"},
			ValidName: apivalidation.NameIsDNSLabel,
		},
		Default:        defaultStatefulSet,
		PrepareCreate:  dropMaxUnavailable,
		ValidateCreate: validateNewStatefulSet,
		Validate:       validateStatefulSet,
		Warn:           statefulSetWarnings,
		Update:         define.Update[T]{Prepare: func(s, _ T) { dropMaxUnavailable(s) }, Validate: validateStatefulSetUpdate},
		Subresources:   workload.Status(define.Update[T]{Validate: validateStatefulSetStatus}),
		Scale: func(s T) define.Scale {
			return define.Scale{Desired: s.Spec.Replicas, Actual: s.Status.Replicas, Selector: s.Spec.Selector}
		},
		PodTemplate: template,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			readyColumn(func(s T) (int32, int32) { return s.Status.ReadyReplicas, *s.Spec.Replicas }),
			define.AgeColumn[T](),
			workload.ContainersColumn(template),
			workload.ImagesColumn(template),
		},
	}, workload.TemplatePath())
}

func defaultStatefulSet(s *appsv1.StatefulSet) {
	spec := &s.Spec
	define.OrPointer(&spec.Replicas, 1)
	define.OrPointer(&spec.RevisionHistoryLimit, 10)
	define.OrValue(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)

	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		define.OrPointer(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		define.OrPointer(&strategy.RollingUpdate.Partition, 0)
	}

	define.OrPointer(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	define.OrValue(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	define.OrValue(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.APIVersion, claim.Kind = "v1", "PersistentVolumeClaim"
		volume.DefaultClaim(claim)
	}
}

// dropMaxUnavailable clears the field of a feature that is off.
func dropMaxUnavailable(s *appsv1.StatefulSet) {
	if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		rolling.MaxUnavailable = nil
	}
}

func statefulSetWarnings(s, _ *appsv1.StatefulSet) (warnings []string) {
	for i := range s.Spec.VolumeClaimTemplates {
		warnings = append(warnings, volume.ClaimSpecWarnings(claimSpecPath(i), &s.Spec.VolumeClaimTemplates[i].Spec)...)
	}
	if *s.Spec.RevisionHistoryLimit < 0 {
		warnings = append(warnings, "spec.revisionHistoryLimit: below 0, old revisions are never removed")
	}
	return warnings
}

func claimSpecPath(index int) *field.Path {
	return field.NewPath("spec", "volumeClaimTemplates").Index(index).Child("spec")
}
