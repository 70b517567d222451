package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// CSINodes defines CSINode.
func CSINodes() *define.Erased {
	type T = *storagev1.CSINode
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSINode", Plural: "csinodes",
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
