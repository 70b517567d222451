package volumes

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/volume"
)

// PersistentVolumeClaims defines PersistentVolumeClaim.
func PersistentVolumeClaims() *define.Erased {
	type T = *corev1.PersistentVolumeClaim
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolumeClaim",
			Plural: "persistentvolumeclaims", ShortNames: []string{"pvc"},
			Namespaced: true, DeleteReturnsObject: true,
		},
		Default: volume.DefaultClaim,
		PrepareCreate: func(c T) {
			c.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
			volume.AlignDataSources(&c.Spec, &corev1.PersistentVolumeClaimSpec{})
		},
		ValidateCreate: validateClaim,
		Warn: func(c, _ T) []string {
			return append(volume.ClaimSpecWarnings(field.NewPath("spec"), &c.Spec),
				storageAnnotationWarnings(c.ObjectMeta, corev1.BetaStorageClassAnnotation, "storageClassName")...)
		},
		Update: define.Update[T]{
			ResetFields: []string{"status"},
			Prepare:     func(c, old T) { volume.AlignDataSources(&c.Spec, &old.Spec) },
			Validate:    validateClaimUpdate,
		},
		Subresources: []define.Subresource[T]{
			{Name: "status", Update: define.Update[T]{ResetFields: []string{"spec"}, Validate: validateClaimStatus}},
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Status", "Its phase.", func(c T) string { return storagePhaseCell(c, string(c.Status.Phase)) }),
			define.NewColumn("Volume", "The volume that it is bound to.", func(c T) string { return c.Spec.VolumeName }),
			claimedVolumeColumn("Capacity", "The size of that volume.", func(c T) string { return c.Status.Capacity.Storage().String() }),
			claimedVolumeColumn("Access Modes", "The ways to mount that volume.", func(c T) string {
				return accessModesCell(c.Status.AccessModes)
			}),
			define.NewColumn("StorageClass", "The storage class that it asks for.", ClaimClass),
			define.NewColumn("VolumeAttributesClass", "The attributes class that it asks for.", func(c T) string {
				return ptr.Deref(c.Spec.VolumeAttributesClassName, "<unset>")
			}),
			define.AgeColumn[T](),
			define.NewColumn("VolumeMode", "Whether it asks for a file system or a device.", func(c T) string {
				return string(ptr.Deref(c.Spec.VolumeMode, "<unset>"))
			}).Wide(),
		},
	}.Erase()
}

// ClaimClass returns the name of the storage class that a claim asks for.
func ClaimClass(c *corev1.PersistentVolumeClaim) string {
	return storageClassOf(c, ptr.Deref(c.Spec.StorageClassName, ""))
}

// claimedVolumeColumn is blank until the claim has a volume.
func claimedVolumeColumn(
	name, description string, cell func(*corev1.PersistentVolumeClaim) string,
) define.Column[*corev1.PersistentVolumeClaim] {
	return define.NewColumn(name, description, func(c *corev1.PersistentVolumeClaim) string {
		if c.Spec.VolumeName == "" {
			return ""
		}
		return cell(c)
	})
}
