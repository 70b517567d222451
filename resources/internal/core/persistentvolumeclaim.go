package core

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/storage"
	"github.com/coracle/coracle/resources/internal/volume"
)

// PersistentVolumeClaims defines PersistentVolumeClaim.
func PersistentVolumeClaims() *define.Erased {
	type T = *corev1.PersistentVolumeClaim
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims", ShortNames: []string{"pvc"},
			Namespaced: true, DeleteReturnsObject: true,
		},
		Default: volume.DefaultClaim,
		Admit:   admitClaim,
		PrepareCreate: func(c T) {
			c.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
			volume.AlignDataSources(&c.Spec, &corev1.PersistentVolumeClaimSpec{})
		},
		ValidateCreate: validateClaim,
		Warn: func(c, _ T) []string {
			return append(volume.WarnOfClaimSpec(field.NewPath("spec"), &c.Spec),
				warnOfStorageAnnotation(c.ObjectMeta, corev1.BetaStorageClassAnnotation, "storageClassName")...)
		},
		Vet: vetClaimGrowth,
		Update: define.Update[T]{
			Keeps:    []string{"status"},
			Prepare:  func(c, old T) { volume.AlignDataSources(&c.Spec, &old.Spec) },
			Validate: validateClaimUpdate,
		},
		Subresources: []define.Subresource[T]{{Name: "status", Update: define.Update[T]{Keeps: []string{"spec"}, Validate: validateClaimStatus}}},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Status", "Its phase.", func(c T) string { return storagePhaseCell(c, string(c.Status.Phase)) }),
			define.NewColumn("Volume", "The volume that it is bound to.", func(c T) string { return c.Spec.VolumeName }),
			claimedVolumeColumn("Capacity", "The size of that volume.", func(c T) string { return c.Status.Capacity.Storage().String() }),
			claimedVolumeColumn("Access Modes", "The ways to mount that volume.", func(c T) string { return accessModesCell(c.Status.AccessModes) }),
			define.NewColumn("StorageClass", "The storage class that it asks for.", claimClass),
			define.NewColumn("VolumeAttributesClass", "The attributes class that it asks for.", func(c T) string { return ptr.Deref(c.Spec.VolumeAttributesClassName, "<unset>") }),
			define.AgeColumn[T](),
			define.NewColumn("VolumeMode", "Whether it asks for a file system or a device.", func(c T) string { return string(ptr.Deref(c.Spec.VolumeMode, "<unset>")) }).Wide(),
		},
	}.Erase()
}

func claimClass(c *corev1.PersistentVolumeClaim) string {
	return storageClassOf(c, ptr.Deref(c.Spec.StorageClassName, ""))
}

// admitClaim protects a new claim, and gives it the default class unless it names a class or asks for none.
func admitClaim(cluster define.Cluster, c, old *corev1.PersistentVolumeClaim) (err error) {
	if old != nil {
		return nil
	}
	protectStorage(&c.ObjectMeta, claimProtection)
	if c.Spec.StorageClassName == nil && !metav1.HasAnnotation(c.ObjectMeta, corev1.BetaStorageClassAnnotation) {
		c.Spec.StorageClassName, err = storage.DefaultClassName(cluster)
	}
	return err
}

func vetClaimGrowth(cluster define.Cluster, c, old *corev1.PersistentVolumeClaim) error {
	if old == nil || c.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	if class := claimClass(c); class == claimClass(old) {
		if allowed, err := storage.AllowsExpansion(cluster, class); allowed || err != nil {
			return err
		}
	}
	return define.Refuse("a claim can grow only if its storage class has allowVolumeExpansion")
}

// claimedVolumeColumn is blank until the claim has a volume.
func claimedVolumeColumn(name, description string, cell func(*corev1.PersistentVolumeClaim) string) define.Column[*corev1.PersistentVolumeClaim] {
	return define.NewColumn(name, description, func(c *corev1.PersistentVolumeClaim) string {
		if c.Spec.VolumeName == "" {
			return ""
		}
		return cell(c)
	})
}
