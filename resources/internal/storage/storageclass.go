package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// StorageClasses defines StorageClass.
func StorageClasses() *define.Erased {
	type T = *storagev1.StorageClass
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "StorageClass", Plural: "storageclasses", ShortNames: []string{"sc"},
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
