package extensions

import (
	"k8s.io/api/extensions/v1beta1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/networking"
)

// NetworkPolicies defines NetworkPolicy.
func NetworkPolicies() *define.ErasedEquivalent {
	toStored := byName[networkingv1.NetworkPolicy, v1beta1.NetworkPolicy]
	fromStored := byName[v1beta1.NetworkPolicy, networkingv1.NetworkPolicy]
	setDefaults := networking.NetworkPolicies().Default
	return define.Equivalent[*v1beta1.NetworkPolicy, *networkingv1.NetworkPolicy]{
		GroupVersion: v1beta1.SchemeGroupVersion, Deprecation: deprecation("NetworkPolicy", "networking.k8s.io/v1"),
		ToStored: toStored, FromStored: fromStored,
		Default: func(old *v1beta1.NetworkPolicy) {
			policy := toStored(old)
			setDefaults(policy)
			old.Spec = fromStored(policy).Spec
		},
	}.Erase()
}

// Ingresses defines Ingress.
func Ingresses() *define.ErasedEquivalent {
	return define.Equivalent[*v1beta1.Ingress, *networkingv1.Ingress]{
		GroupVersion: v1beta1.SchemeGroupVersion, Deprecation: deprecation("Ingress", "networking.k8s.io/v1"),
		Default: func(old *v1beta1.Ingress) {
			eachPath(old, func(path *v1beta1.HTTPIngressPath, _, _ int) {
				define.OrPointer(&path.PathType, v1beta1.PathTypeImplementationSpecific)
			})
		},
		ToStored: func(old *v1beta1.Ingress) *networkingv1.Ingress {
			ingress := byName[networkingv1.Ingress](old)
			if old.Spec.Backend != nil {
				ingress.Spec.DefaultBackend = new(newBackend(*old.Spec.Backend))
			}
			eachPath(old, func(path *v1beta1.HTTPIngressPath, rule, index int) {
				ingress.Spec.Rules[rule].HTTP.Paths[index].Backend = newBackend(path.Backend)
			})
			return ingress
		},
		FromStored: func(ingress *networkingv1.Ingress) *v1beta1.Ingress {
			old := byName[v1beta1.Ingress](ingress)
			if ingress.Spec.DefaultBackend != nil {
				old.Spec.Backend = new(oldBackend(*ingress.Spec.DefaultBackend))
			}
			eachPath(old, func(path *v1beta1.HTTPIngressPath, rule, index int) {
				path.Backend = oldBackend(ingress.Spec.Rules[rule].HTTP.Paths[index].Backend)
			})
			return old
		},
	}.Erase()
}

func eachPath(ingress *v1beta1.Ingress, visit func(path *v1beta1.HTTPIngressPath, rule, index int)) {
	for i, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for j := range rule.HTTP.Paths {
				visit(&rule.HTTP.Paths[j], i, j)
			}
		}
	}
}

func newBackend(old v1beta1.IngressBackend) networkingv1.IngressBackend {
	backend := networkingv1.IngressBackend{Resource: old.Resource}
	if port := old.ServicePort; old.ServiceName != "" || port != (intstr.IntOrString{}) {
		backend.Service = &networkingv1.IngressServiceBackend{
			Name: old.ServiceName, Port: networkingv1.ServiceBackendPort{Name: port.StrVal, Number: port.IntVal},
		}
	}
	return backend
}

func oldBackend(backend networkingv1.IngressBackend) v1beta1.IngressBackend {
	old := v1beta1.IngressBackend{Resource: backend.Resource}
	if service := backend.Service; service != nil {
		old.ServiceName = service.Name
		old.ServicePort = intstr.FromInt32(service.Port.Number)
		if service.Port.Name != "" {
			old.ServicePort = intstr.FromString(service.Port.Name)
		}
	}
	return old
}
