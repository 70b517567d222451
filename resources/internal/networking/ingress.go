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

// ClassAnnotation is the older way of naming an Ingress's class.
const ClassAnnotation = "kubernetes.io/ingress.class"

// Ingresses defines Ingress.
func Ingresses() *define.Erased {
	type T = *networkingv1.Ingress
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "Ingress", Plural: "ingresses", ShortNames: []string{"ing"},
			Namespaced: true, CountsGenerations: true,
		},
		PrepareCreate:  func(in T) { in.Status = networkingv1.IngressStatus{} },
		ValidateCreate: validateClassesAgree,
		Validate:       validateIngress,
		Warn:           ingressWarnings,
		Update:         define.Update[T]{ResetFields: []string{"status"}},
		Subresources: []define.Subresource[T]{
			{Name: "status", Update: define.Update[T]{ResetFields: []string{"spec"}, Warn: loadBalancerWarnings}},
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Class", "The name of its IngressClass.", func(in T) string {
				return ptr.Deref(in.Spec.IngressClassName, "<none>")
			}),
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

func ingressWarnings(in, old *networkingv1.Ingress) []string {
	if _, annotated := in.Annotations[ClassAnnotation]; annotated && old == nil && in.Spec.IngressClassName == nil {
		return []string{"the annotation " + ClassAnnotation + " is deprecated: use spec.ingressClassName"}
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
