package networking

import (
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// NetworkPolicies defines NetworkPolicy.
func NetworkPolicies() *define.Erased {
	type T = *networkingv1.NetworkPolicy
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "NetworkPolicy", Plural: "networkpolicies", ShortNames: []string{"netpol"},
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
