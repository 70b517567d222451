package networking

import (
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// IngressClasses defines IngressClass.
func IngressClasses() *define.Erased {
	type T = *networkingv1.IngressClass
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "IngressClass", Plural: "ingressclasses",
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
