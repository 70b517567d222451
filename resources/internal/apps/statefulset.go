package apps

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// StatefulSets defines StatefulSet.
func StatefulSets() *define.Erased {
	type T = *appsv1.StatefulSet
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "StatefulSet", Plural: "statefulsets", ShortNames: []string{"sts"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
