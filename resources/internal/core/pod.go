package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// Pods defines Pod.
func Pods() *define.Erased {
	type T = *corev1.Pod
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Pod", Plural: "pods", ShortNames: []string{"po"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
