package pod

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Default fills in what a Pod leaves out, which is more than a template gets.
func Default(p *corev1.Pod) {
	spec := &p.Spec
	dropInitAnnotations(p.Annotations)
	defaultSpec(spec)
	define.OrPointer(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for c := range initAndRegularContainers(spec) {
		fillIn(&c.Resources.Requests, c.Resources.Limits, func(corev1.ResourceName) bool { return true })
		if spec.HostNetwork {
			for i := range c.Ports {
				define.OrValue(&c.Ports[i].HostPort, c.Ports[i].ContainerPort)
			}
		}
	}
	defaultPodResources(spec)
}

// Prepare drops the fields of features that are off.
func Prepare(p *corev1.Pod) { dropDisabled(&p.Spec) }

// PrepareCreate is Prepare for a new Pod. It also spells out what the spec takes from the labels.
func PrepareCreate(p *corev1.Pod) {
	Prepare(p)
	resolveLabelKeys(&p.Spec, p.Labels)
}

// Check validates a Pod's spec and the annotations that bear on it.
func Check(errs *check.Errors, p *corev1.Pod) {
	path := field.NewPath("spec")
	checkAnnotations(errs, field.NewPath("metadata", "annotations"), p.Annotations, &p.Spec)
	checkSpec(errs, path, &p.Spec, p.Name)
	for path, c := range containers(path, &p.Spec) {
		checkUnpadded(errs, path.Child("image"), c.Image)
	}
	if _, mirrored := p.Annotations[corev1.MirrorPodAnnotationKey]; mirrored && len(p.Spec.ResourceClaims) > 0 {
		errs.Forbidden(field.NewPath(""), "a mirror pod cannot have spec.resourceClaims") // kube-apiserver names no field
	}
	if p.Spec.ServiceAccountName == "" {
		forbidTokens(errs, path.Child("volumes"), p.Spec.Volumes)
	}
}

func forbidTokens(errs *check.Errors, path *field.Path, volumes []corev1.Volume) {
	for i := range volumes {
		for j, source := range orZero(volumes[i].Projected).Sources {
			if source.ServiceAccountToken != nil {
				errs.Forbidden(path.Index(i).Child("projected", "sources").Index(j).Child("serviceAccountToken"),
					"needs a serviceAccountName")
			}
		}
	}
}

// CheckCreate validates what holds only for a new Pod.
func CheckCreate(errs *check.Errors, p *corev1.Pod) {
	path := field.NewPath("spec")
	checkNew(errs, path, p.Annotations, &p.Spec)
	if p.Spec.NodeName != "" && len(p.Spec.SchedulingGates) > 0 {
		errs.Forbidden(path.Child("nodeName"), "a pod with scheduling gates cannot have a node yet")
	}
}

// Warn returns warnings about a Pod that is valid but unwise.
func Warn(p *corev1.Pod) []string { return warn(nil, p.Annotations, &p.Spec) }
