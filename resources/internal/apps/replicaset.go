package apps

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// ReplicaSets defines ReplicaSet.
func ReplicaSets() *define.Erased {
	type T = *appsv1.ReplicaSet
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "ReplicaSet", Plural: "replicasets", ShortNames: []string{"rs"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
