// Package defaultingressclass gives a new Ingress the default class, unless it names one.
package defaultingressclass

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/networking"
)

// New returns the DefaultIngressClass plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:   "DefaultIngressClass",
		Rules:  []plugin.Rule{plugin.On("ingresses.networking.k8s.io", plugin.Create)},
		Mutate: plugin.Typed(setClass),
	}
}

// setClass picks the newest of the default classes, and the first by name among equally new ones.
func setClass(a *plugin.Attributes, ingress, _ *networkingv1.Ingress) error {
	if ingress.Spec.IngressClassName != nil || metav1.HasAnnotation(ingress.ObjectMeta, networking.ClassAnnotation) {
		return nil
	}
	var newest *networkingv1.IngressClass
	return define.Each(a.Objects, networkingv1.Resource("ingressclasses"), "", "", func(class *networkingv1.IngressClass) error {
		isDefault := class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		if isDefault && (newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp)) {
			newest = class
			ingress.Spec.IngressClassName = new(class.Name)
		}
		return nil
	})
}
