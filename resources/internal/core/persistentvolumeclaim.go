package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// PersistentVolumeClaims defines PersistentVolumeClaim.
func PersistentVolumeClaims() *define.Erased {
	type T = *corev1.PersistentVolumeClaim
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims", ShortNames: []string{"pvc"},
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
