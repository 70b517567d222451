package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/volume"
	"github.com/coracle/coracle/resources/internal/workload"
)

// validateNewStatefulSet checks fields that cannot change later.
func validateNewStatefulSet(s *appsv1.StatefulSet) field.ErrorList {
	var errs check.Errors
	if s.Spec.ServiceName != "" {
		errs.DNSLabel(field.NewPath("spec", "serviceName"), s.Spec.ServiceName)
	}
	for i := range s.Spec.VolumeClaimTemplates {
		volume.CheckClaimSpec(&errs, claimSpecPath(i), &s.Spec.VolumeClaimTemplates[i].Spec)
	}
	return errs.List()
}

func validateStatefulSet(s *appsv1.StatefulSet) field.ErrorList {
	spec, path := &s.Spec, field.NewPath("spec")
	errs := checkReplication(*spec.Replicas, spec.MinReadySeconds)
	if spec.Ordinals != nil {
		check.NotNegative(&errs, path.Child("ordinals", "start"), &spec.Ordinals.Start)
	}
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		errs.Invalid(path.Child("podManagementPolicy"), policy, "must be OrderedReady or Parallel")
	}
	checkRetention := func(name string, policy appsv1.PersistentVolumeClaimRetentionPolicyType) {
		check.OneOf(&errs, path.Child("persistentVolumeClaimRetentionPolicy", name), policy,
			appsv1.RetainPersistentVolumeClaimRetentionPolicyType, appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
	}
	checkRetention("whenDeleted", spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted)
	checkRetention("whenScaled", spec.PersistentVolumeClaimRetentionPolicy.WhenScaled)
	checkStatefulStrategy(&errs, path.Child("updateStrategy"), spec.UpdateStrategy)
	checkPods(&errs, spec.Selector, effectiveTemplate(spec))
	return errs.List()
}

func checkStatefulStrategy(errs *check.Errors, path *field.Path, strategy appsv1.StatefulSetUpdateStrategy) {
	switch rolling := strategy.RollingUpdate; strategy.Type {
	case appsv1.RollingUpdateStatefulSetStrategyType:
		if rolling != nil {
			check.NotNegative(errs, path.Child("rollingUpdate", "partition"), rolling.Partition)
		}
	case appsv1.OnDeleteStatefulSetStrategyType:
		if rolling != nil {
			errs.Invalid(path.Child("rollingUpdate"), rolling, "does not go with the type OnDelete")
		}
	default:
		errs.Invalid(path, strategy.Type, "the type must be RollingUpdate or OnDelete")
	}
}

// effectiveTemplate returns the template as the controller will use it. That sets the host name itself,
// and gives a pod a volume for each claim, in place of any of the same name.
func effectiveTemplate(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template := spec.Template
	template.Spec.Hostname, template.Spec.Subdomain, template.Spec.Volumes = "", "", nil
	claimed := sets.New[string]()
	for i := range spec.VolumeClaimTemplates {
		if name := spec.VolumeClaimTemplates[i].Name; !claimed.Has(name) {
			claimed.Insert(name)
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		}
	}
	for _, own := range spec.Template.Spec.Volumes {
		if !claimed.Has(own.Name) {
			template.Spec.Volumes = append(template.Spec.Volumes, own)
		}
	}
	return &template
}

func validateStatefulSetUpdate(s, old *appsv1.StatefulSet) field.ErrorList {
	fixed := func(spec *appsv1.StatefulSetSpec) *appsv1.StatefulSetSpec {
		return &appsv1.StatefulSetSpec{
			Selector: spec.Selector, ServiceName: spec.ServiceName,
			PodManagementPolicy: spec.PodManagementPolicy, VolumeClaimTemplates: spec.VolumeClaimTemplates,
		}
	}
	var errs check.Errors
	errs.Unchanged(field.NewPath("spec"), fixed(&s.Spec), fixed(&old.Spec),
		"selector, serviceName, podManagementPolicy and volumeClaimTemplates are immutable")
	return errs.List()
}

func validateStatefulSetStatus(set, old *appsv1.StatefulSet) field.ErrorList {
	s := &set.Status
	errs := checkReplicaStatus(s.ObservedGeneration, workload.Counts{
		"replicas": s.Replicas, "currentReplicas": s.CurrentReplicas, "updatedReplicas": s.UpdatedReplicas,
		"readyReplicas": s.ReadyReplicas, "availableReplicas": s.AvailableReplicas,
	}, "currentReplicas", "updatedReplicas")
	checkCollisions(&errs, s.CollisionCount, old.Status.CollisionCount)
	return errs.List()
}
