package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// CSIDrivers defines CSIDriver.
func CSIDrivers() *define.Erased {
	type T = *storagev1.CSIDriver
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIDriver", Plural: "csidrivers",
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
