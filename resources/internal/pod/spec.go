package pod

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/volume"
)

// validator checks one spec, whose parts refer to each other.
type validator struct {
	*check.Errors
	spec    *corev1.PodSpec
	volumes map[string]*corev1.VolumeSource
	claims  sets.Set[string]
}

// checkSpec takes a spec that has its defaults. podName is "" in a template.
func checkSpec(errs *check.Errors, path *field.Path, spec *corev1.PodSpec, podName string) {
	v := &validator{Errors: errs, spec: spec, claims: sets.New[string]()}
	v.volumes = volume.CheckInPod(errs, path.Child("volumes"), spec.Volumes, podName)
	v.resourceClaims(path.Child("resourceClaims"))
	v.containers(path)
	v.podResources(path.Child("resources"))
	v.requirements(path.Child("overhead"), &corev1.ResourceRequirements{Limits: spec.Overhead}, v.containerResourceName)
	v.podSecurity(path.Child("securityContext"))
	v.userNamespace(path)
	v.hostProcesses(path)
	v.operatingSystem(path)
	v.network(path)
	v.scheduling(path)

	check.OneOf(errs, path.Child("restartPolicy"), spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	check.Between(errs, path.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 1, math.MaxInt32)
	v.optionalName(path.Child("serviceAccountName"), spec.ServiceAccountName)
	v.nameIfSet(path.Child("runtimeClassName"), spec.RuntimeClassName)
	for i, gate := range spec.ReadinessGates {
		v.LabelKey(path.Child("readinessGates").Index(i).Child("conditionType"), string(gate.ConditionType))
	}
}

// checkNew covers templates and the Pods that are being created.
func checkNew(errs *check.Errors, path *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	if len(spec.EphemeralContainers) > 0 {
		errs.Forbidden(path.Child("ephemeralContainers"), "a pod cannot start out with ephemeral containers")
	}
	checkProfilesAgree(errs, path, annotations, spec)
}

// optionalName checks the name of another object, unless it is empty.
func (v *validator) optionalName(path *field.Path, name string) {
	if name != "" {
		v.DNSSubdomain(path, name)
	}
}

// nameIfSet checks the name of another object, unless it is absent.
func (v *validator) nameIfSet(path *field.Path, name *string) {
	if name != nil {
		v.DNSSubdomain(path, *name)
	}
}

func oneOfIfSet[T ~string](errs *check.Errors, path *field.Path, value *T, allowed ...T) {
	if value != nil {
		check.OneOf(errs, path, *value, allowed...)
	}
}

func requireOneOf[T ~string](errs *check.Errors, path *field.Path, value T, allowed ...T) {
	if errs.NotEmpty(path, string(value)) {
		check.OneOf(errs, path, value, allowed...)
	}
}

func checkUnpadded(errs *check.Errors, path *field.Path, text string) {
	if strings.TrimSpace(text) != text {
		errs.Invalid(path, text, "must not begin or end with white space")
	}
}
