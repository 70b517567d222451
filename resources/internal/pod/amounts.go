package pod

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/resources/internal/quantity"
)

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func isCPUOrMemory(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory
}

// isPodLevel reports whether a pod can ask for a resource as a whole.
func isPodLevel(name corev1.ResourceName) bool { return isCPUOrMemory(name) || isHugePages(name) }

func isNative(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// allowsOvercommit reports whether a request may be less than its limit.
func allowsOvercommit(name corev1.ResourceName) bool { return isNative(name) && !isHugePages(name) }

func requestsOf(c *corev1.Container) corev1.ResourceList { return c.Resources.Requests }
func limitsOf(c *corev1.Container) corev1.ResourceList   { return c.Resources.Limits }

// RoundRequirements rounds the requests and limits, if there are any, to the finest unit that the API keeps.
func RoundRequirements(r *corev1.ResourceRequirements) {
	if r != nil {
		quantity.RoundToMilli(r.Limits)
		quantity.RoundToMilli(r.Requests)
	}
}

func sum(a, b resource.Quantity) resource.Quantity {
	total := a.DeepCopy()
	total.Add(b)
	return total
}

// peak returns the most that a pod's containers need at one time.
// An init container runs beside the sidecars before it, and the regular containers beside them all.
func peak(spec *corev1.PodSpec, needs func(*corev1.Container) corev1.ResourceList) corev1.ResourceList {
	running, highest := corev1.ResourceList{}, corev1.ResourceList{}
	started := 0
	for c := range initAndRegularContainers(spec) {
		started++
		for name, amount := range needs(c) {
			total := sum(running[name], amount)
			if started > len(spec.InitContainers) || IsSidecar(c) {
				running[name] = total
			}
			if before, ok := highest[name]; !ok || total.Cmp(before) > 0 {
				highest[name] = total
			}
		}
	}
	return highest
}

// fillIn copies the wanted amounts that a list lacks.
func fillIn(list *corev1.ResourceList, from corev1.ResourceList, wanted func(corev1.ResourceName) bool) {
	for name, amount := range from {
		if _, ok := (*list)[name]; !ok && wanted(name) {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[name] = amount.DeepCopy()
		}
	}
}

func defaultPodResources(spec *corev1.PodSpec) {
	r := spec.Resources
	if r == nil || len(r.Limits)+len(r.Requests) == 0 {
		return
	}
	fillIn(&r.Limits, peak(spec, limitsOf), func(name corev1.ResourceName) bool {
		_, requested := r.Requests[name]
		return isHugePages(name) && !requested
	})
	if len(r.Limits) > 0 {
		fillIn(&r.Requests, peak(spec, requestsOf), isCPUOrMemory)
		fillIn(&r.Requests, r.Limits, isPodLevel)
	}
}

// QOSClass ranks a pod by how firmly it reserves CPU and memory. The pod's own resources, if given, stand for its containers'.
func QOSClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	parts := []*corev1.ResourceRequirements{spec.Resources}
	if spec.Resources == nil {
		parts = nil
		for c := range initAndRegularContainers(spec) {
			parts = append(parts, &c.Resources)
		}
	}
	reserves, exact := false, true
	for _, part := range parts {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := part.Requests[name], part.Limits[name]
			reserves = reserves || request.Sign() > 0 || limit.Sign() > 0
			exact = exact && limit.Sign() > 0 && request.Cmp(limit) == 0
		}
	}
	switch {
	case !reserves:
		return corev1.PodQOSBestEffort
	case exact:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
