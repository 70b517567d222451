package networking

import (
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// Ingresses defines Ingress.
func Ingresses() *define.Erased {
	type T = *networkingv1.Ingress
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "Ingress", Plural: "ingresses", ShortNames: []string{"ing"},
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
