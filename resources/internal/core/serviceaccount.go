package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// ServiceAccounts defines ServiceAccount.
func ServiceAccounts() *define.Erased {
	type T = *corev1.ServiceAccount
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ServiceAccount", Plural: "serviceaccounts", ShortNames: []string{"sa"},
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
