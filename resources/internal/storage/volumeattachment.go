package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// VolumeAttachments defines VolumeAttachment.
func VolumeAttachments() *define.Erased {
	type T = *storagev1.VolumeAttachment
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "VolumeAttachment", Plural: "volumeattachments",
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
