package storage

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/volume"
)

// VolumeAttachments defines VolumeAttachment.
func VolumeAttachments() *define.Erased {
	type T = *storagev1.VolumeAttachment
	attacher := define.NewColumn("Attacher", "The driver that attaches the volume.", func(a T) string { return a.Spec.Attacher })
	attacher.Header.Format = "name"
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "VolumeAttachment", Plural: "volumeattachments",
			UpdateNeedsVersion: true, DeleteReturnsObject: true,
		},
		Default: func(a T) {
			if inline := a.Spec.Source.InlineVolumeSpec; inline != nil {
				volume.DefaultPersistentSource(&inline.PersistentVolumeSource)
			}
		},
		PrepareCreate:  func(a T) { a.Status = storagev1.VolumeAttachmentStatus{} },
		ValidateCreate: validateAttachmentNames,
		Validate:       validateAttachment,
		Update:         define.Update[T]{ResetFields: []string{"status"}, Validate: validateAttachmentUpdate},
		Subresources: []define.Subresource[T]{{Name: "status", Update: define.Update[T]{
			ResetFields: []string{"spec", "metadata.labels", "metadata.annotations", "metadata.finalizers", "metadata.ownerReferences"},
			Prepare:     dropErrorCodes,
			Validate:    validateAttachmentStatus,
		}}},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			attacher,
			define.NewColumn("PV", "The persistent volume.", func(a T) string { return ptr.Deref(a.Spec.Source.PersistentVolumeName, "") }),
			define.NewColumn("Node", "The node that it goes to.", func(a T) string { return a.Spec.NodeName }),
			define.NewColumn("Attached", "Whether it is attached.", func(a T) bool { return a.Status.Attached }).Typed("boolean"),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// dropErrorCodes clears the fields of a feature that is off.
func dropErrorCodes(a, _ *storagev1.VolumeAttachment) {
	for _, failure := range []*storagev1.VolumeError{a.Status.AttachError, a.Status.DetachError} {
		if failure != nil {
			failure.ErrorCode = nil
		}
	}
}

func validateAttachmentNames(a *storagev1.VolumeAttachment) field.ErrorList {
	var errs check.Errors
	volume.CheckDriverName(&errs, field.NewPath("spec", "attacher"), a.Spec.Attacher)
	if name := a.Spec.Source.PersistentVolumeName; name != nil {
		errs.DNSSubdomain(field.NewPath("spec", "source", "persistentVolumeName"), *name)
	}
	return errs.List()
}

func validateAttachment(a *storagev1.VolumeAttachment) field.ErrorList {
	const rule = "give either persistentVolumeName or inlineVolumeSpec"
	var errs check.Errors
	errs.NotEmpty(field.NewPath("spec", "attacher"), a.Spec.Attacher)
	errs.DNSSubdomain(field.NewPath("spec", "nodeName"), a.Spec.NodeName)
	path, name, inline := field.NewPath("spec", "source"), a.Spec.Source.PersistentVolumeName, a.Spec.Source.InlineVolumeSpec
	switch {
	case name != nil && inline != nil:
		errs.Forbidden(path, rule)
	case name != nil:
		errs.NotEmpty(path.Child("persistentVolumeName"), *name)
	case inline != nil:
		checkInlineVolume(&errs, path.Child("inlineVolumeSpec"), inline)
	default:
		errs.Required(path, rule)
	}
	return errs.List()
}

// checkInlineVolume validates a pod's own volume in the form of a persistent one. Nothing can claim it.
func checkInlineVolume(errs *check.Errors, path *field.Path, spec *corev1.PersistentVolumeSpec) {
	volume.CheckPersistentSource(errs, path, "", spec)
	volume.CheckAccessModes(errs, path.Child("accessModes"), spec.AccessModes)
	if spec.CSI == nil {
		errs.Required(path.Child("csi"), "an inline volume is a CSI volume")
	}
	given := map[string]bool{
		"capacity":         len(spec.Capacity) > 0,
		"claimRef":         spec.ClaimRef != nil,
		"nodeAffinity":     spec.NodeAffinity != nil,
		"storageClassName": spec.StorageClassName != "",
		"persistentVolumeReclaimPolicy": cmp.Or(spec.PersistentVolumeReclaimPolicy,
			corev1.PersistentVolumeReclaimRetain) != corev1.PersistentVolumeReclaimRetain,
		"volumeMode": spec.VolumeMode != nil && *spec.VolumeMode != corev1.PersistentVolumeFilesystem,
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] {
			errs.Forbidden(path.Child(name), "an inline volume cannot choose this")
		}
	}
}

func validateAttachmentUpdate(a, old *storagev1.VolumeAttachment) field.ErrorList {
	var errs check.Errors
	errs.Immutable(field.NewPath("spec"), a.Spec, old.Spec)
	return errs.List()
}

func validateAttachmentStatus(a, _ *storagev1.VolumeAttachment) field.ErrorList {
	var errs check.Errors
	path := field.NewPath("status")
	checkTotalSize(&errs, path.Child("attachmentMetadata"), a.Status.AttachmentMetadata)
	checkVolumeError(&errs, path.Child("attachError"), a.Status.AttachError)
	checkVolumeError(&errs, path.Child("detachError"), a.Status.DetachError)
	return errs.List()
}

func checkVolumeError(errs *check.Errors, path *field.Path, failure *storagev1.VolumeError) {
	const maxLength = 1024
	if failure != nil && len(failure.Message) > maxLength {
		errs.Add(field.TooLong(path.Child("message"), "", maxLength))
	}
}
