package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// CSIStorageCapacities defines CSIStorageCapacity.
func CSIStorageCapacities() *define.Erased {
	type T = *storagev1.CSIStorageCapacity
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIStorageCapacity", Plural: "csistoragecapacities",
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
