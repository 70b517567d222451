package networking

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
)

// classAnnotation is the older way of naming an Ingress's class.
const classAnnotation = "kubernetes.io/ingress.class"

// Ingresses defines Ingress.
func Ingresses() *define.Erased {
	type T = *networkingv1.Ingress
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "Ingress", Plural: "ingresses", ShortNames: []string{"ing"},
			Namespaced: true, CountsGenerations: true,
		},
		Admit:          giveDefaultClass,
		PrepareCreate:  func(in T) { in.Status = networkingv1.IngressStatus{} },
		ValidateCreate: validateClassesAgree,
		Validate:       validateIngress,
		Warn:           warnOfIngress,
		Update:         define.Update[T]{Keeps: []string{"status"}},
		Subresources:   []define.Subresource[T]{{Name: "status", Update: define.Update[T]{Keeps: []string{"spec"}, Warn: warnOfBalancer}}},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Class", "The name of its IngressClass.", func(in T) string { return ptr.Deref(in.Spec.IngressClassName, "<none>") }),
			define.NewColumn("Hosts", "The first few hosts that it routes.", summarizeHosts),
			define.NewColumn("Address", "Where its load balancer is reached.", ingressAddresses),
			define.NewColumn("Ports", "The ports that it is served on.", func(in T) string {
				if len(in.Spec.TLS) > 0 {
					return "80, 443"
				}
				return "80"
			}),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// giveDefaultClass picks the newest of the default classes, and the first by name among equals.
func giveDefaultClass(c define.Cluster, in, old *networkingv1.Ingress) error {
	if _, annotated := in.Annotations[classAnnotation]; annotated || old != nil || in.Spec.IngressClassName != nil {
		return nil
	}
	var newest *networkingv1.IngressClass
	return define.Each(c, networkingv1.Resource("ingressclasses"), "", "", func(class *networkingv1.IngressClass) error {
		isDefault := class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		if isDefault && (newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp)) {
			newest, in.Spec.IngressClassName = class, new(class.Name)
		}
		return nil
	})
}

func warnOfIngress(in, old *networkingv1.Ingress) []string {
	if _, annotated := in.Annotations[classAnnotation]; annotated && old == nil && in.Spec.IngressClassName == nil {
		return []string{"the annotation " + classAnnotation + " is deprecated: use spec.ingressClassName"}
	}
	return nil
}

func summarizeHosts(in *networkingv1.Ingress) string {
	const shown = 3
	var hosts []string
	for _, rule := range in.Spec.Rules {
		if len(hosts) == shown {
			return fmt.Sprintf("%s + %d more...", strings.Join(hosts, ","), len(in.Spec.Rules)-shown)
		}
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	return cmp.Or(strings.Join(hosts, ","), "*")
}

func ingressAddresses(in *networkingv1.Ingress) string {
	var addresses []string
	for _, point := range in.Status.LoadBalancer.Ingress {
		if address := cmp.Or(point.IP, point.Hostname); address != "" {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return strings.Join(slices.Compact(addresses), ",")
}
