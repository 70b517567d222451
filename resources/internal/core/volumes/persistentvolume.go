package volumes

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/quantity"
	"github.com/coracle/coracle/resources/internal/volume"
)

// PersistentVolumes defines PersistentVolume.
func PersistentVolumes() *define.Erased {
	type T = *corev1.PersistentVolume
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolume", Plural: "persistentvolumes", ShortNames: []string{"pv"},
			DeleteReturnsObject: true,
		},
		Default: defaultPersistentVolume,
		PrepareCreate: func(v T) {
			v.Status = corev1.PersistentVolumeStatus{
				Phase: corev1.VolumePending, LastPhaseTransitionTime: new(v.CreationTimestamp.Rfc3339Copy()),
			}
		},
		ValidateCreate: validatePersistentVolume,
		Warn:           persistentVolumeWarnings,
		Update:         define.Update[T]{ResetFields: []string{"status"}, Validate: validatePersistentVolumeUpdate},
		Subresources: []define.Subresource[T]{
			{Name: "status", Update: define.Update[T]{ResetFields: []string{"spec"}, SetTimes: setPhaseTransitionTime}},
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Capacity", "Its size.", func(v T) string { return v.Spec.Capacity.Storage().String() }),
			define.NewColumn("Access Modes", "The ways to mount it.", func(v T) string { return accessModesCell(v.Spec.AccessModes) }),
			define.NewColumn("Reclaim Policy", "What becomes of it after its claim.", func(v T) string {
				return string(v.Spec.PersistentVolumeReclaimPolicy)
			}),
			define.NewColumn("Status", "Its phase.", func(v T) string { return storagePhaseCell(v, string(v.Status.Phase)) }),
			define.NewColumn("Claim", "The claim that it is bound to.", volumeClaimCell),
			define.NewColumn("StorageClass", "Its storage class.", func(v T) string { return storageClassOf(v, v.Spec.StorageClassName) }),
			define.NewColumn("VolumeAttributesClass", "Its attributes class.", func(v T) string {
				return ptr.Deref(v.Spec.VolumeAttributesClassName, "<unset>")
			}),
			define.NewColumn("Reason", "Why it has failed.", func(v T) string { return v.Status.Reason }),
			define.AgeColumn[T](),
			define.NewColumn("VolumeMode", "Whether it is a file system or a device.", func(v T) string {
				return string(ptr.Deref(v.Spec.VolumeMode, "<unset>"))
			}).Wide(),
		},
	}.Erase()
}

func defaultPersistentVolume(v *corev1.PersistentVolume) {
	define.OrValue(&v.Status.Phase, corev1.VolumePending)
	define.OrValue(&v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	define.OrPointer(&v.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	quantity.RoundToMilli(v.Spec.Capacity)
	volume.DefaultPersistentSource(&v.Spec.PersistentVolumeSource)
}

// setPhaseTransitionTime notes when the phase changed, unless the client says when.
func setPhaseTransitionTime(v, old *corev1.PersistentVolume, now metav1.Time) {
	when := &v.Status.LastPhaseTransitionTime
	if *when == nil {
		*when = old.Status.LastPhaseTransitionTime
	}
	if v.Status.Phase != old.Status.Phase && (*when).Equal(old.Status.LastPhaseTransitionTime) {
		*when = new(now.Rfc3339Copy())
	}
}

func persistentVolumeWarnings(v, _ *corev1.PersistentVolume) []string {
	spec := field.NewPath("spec")
	warnings := slices.Concat(
		storageAnnotationWarnings(v.ObjectMeta, corev1.BetaStorageClassAnnotation, "storageClassName"),
		storageAnnotationWarnings(v.ObjectMeta, corev1.MountOptionAnnotation, "mountOptions"),
		volume.PersistentSourceWarnings(spec, &v.Spec.PersistentVolumeSource),
	)
	if v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		warnings = append(warnings, "spec.persistentVolumeReclaimPolicy: Recycle is deprecated; have a provisioner make new volumes")
	}
	for i, term := range volumeNodeTerms(v.Spec.NodeAffinity) {
		at := spec.Child("nodeAffinity", "required", "nodeSelectorTerms").Index(i).Child("matchExpressions")
		for j, expression := range term.MatchExpressions {
			warnings = append(warnings, check.NodeLabelWarnings(at.Index(j).Child("key"), expression.Key)...)
		}
	}
	return warnings
}

func storageAnnotationWarnings(meta metav1.ObjectMeta, key, successor string) []string {
	if !metav1.HasAnnotation(meta, key) {
		return nil
	}
	return []string{fmt.Sprintf("metadata.annotations[%s]: is deprecated; use spec.%s", key, successor)}
}

func volumeNodeTerms(affinity *corev1.VolumeNodeAffinity) []corev1.NodeSelectorTerm {
	if affinity == nil || affinity.Required == nil {
		return nil
	}
	return affinity.Required.NodeSelectorTerms
}

// storageClassOf returns the class of a volume or a claim. The annotation is older than the field, and wins.
func storageClassOf(obj metav1.Object, inSpec string) string {
	if class, ok := obj.GetAnnotations()[corev1.BetaStorageClassAnnotation]; ok {
		return class
	}
	return inSpec
}

func volumeClaimCell(v *corev1.PersistentVolume) string {
	if v.Spec.ClaimRef == nil {
		return ""
	}
	return v.Spec.ClaimRef.Namespace + "/" + v.Spec.ClaimRef.Name
}

func storagePhaseCell(obj metav1.Object, phase string) string {
	if obj.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

func accessModesCell(modes []corev1.PersistentVolumeAccessMode) string {
	var cell []string
	for _, known := range []struct {
		mode  corev1.PersistentVolumeAccessMode
		short string
	}{{corev1.ReadWriteOnce, "RWO"}, {corev1.ReadOnlyMany, "ROX"}, {corev1.ReadWriteMany, "RWX"}, {corev1.ReadWriteOncePod, "RWOP"}} {
		if slices.Contains(modes, known.mode) {
			cell = append(cell, known.short)
		}
	}
	return strings.Join(cell, ",")
}
