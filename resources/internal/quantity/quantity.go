// Package quantity holds the rules for amounts of CPU, memory and the like.
package quantity

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// RoundToMilli rounds each quantity up to the finest unit that the API keeps.
func RoundToMilli(list corev1.ResourceList) {
	for name, quantity := range list {
		quantity.RoundUp(resource.Milli)
		list[name] = quantity
	}
}

// IsExtended reports whether a resource belongs to someone other than Kubernetes, as example.com/gpu does.
func IsExtended(name corev1.ResourceName) bool {
	text := string(name)
	return strings.Contains(text, "/") && !strings.Contains(text, corev1.ResourceDefaultNamespacePrefix) &&
		!strings.HasPrefix(text, corev1.DefaultResourceRequestsPrefix) &&
		len(content.IsLabelKey(corev1.DefaultResourceRequestsPrefix+text)) == 0
}

// IsCounted reports whether a resource comes in whole pieces.
func IsCounted(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourcePods, corev1.ResourceQuotas, corev1.ResourceServices, corev1.ResourceReplicationControllers,
		corev1.ResourceSecrets, corev1.ResourceConfigMaps, corev1.ResourcePersistentVolumeClaims,
		corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers:
		return true
	}
	return IsExtended(name)
}

// Check requires an amount that is not negative, and whole if the resource comes in pieces.
func Check(errs *check.Errors, path *field.Path, name corev1.ResourceName, quantity resource.Quantity) {
	if quantity.Sign() < 0 {
		errs.Invalid(path, quantity.String(), "must not be negative")
	}
	if IsCounted(name) && quantity.MilliValue()%1000 != 0 {
		errs.Invalid(path, quantity.String(), "must be a whole number")
	}
}
