package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// PersistentVolumes defines PersistentVolume.
func PersistentVolumes() *define.Erased {
	type T = *corev1.PersistentVolume
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolume", Plural: "persistentvolumes", ShortNames: []string{"pv"},
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
