package apps

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// DaemonSets defines DaemonSet.
func DaemonSets() *define.Erased {
	type T = *appsv1.DaemonSet
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "DaemonSet", Plural: "daemonsets", ShortNames: []string{"ds"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
