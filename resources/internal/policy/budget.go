package policy

import (
	policyv1 "k8s.io/api/policy/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// PodDisruptionBudgets defines PodDisruptionBudget.
func PodDisruptionBudgets() *define.Erased {
	type T = *policyv1.PodDisruptionBudget
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: policyv1.SchemeGroupVersion, Kind: "PodDisruptionBudget", Plural: "poddisruptionbudgets", ShortNames: []string{"pdb"},
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
