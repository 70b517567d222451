package volumes

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/volume"
)

func validatePersistentVolume(v *corev1.PersistentVolume) field.ErrorList {
	var errs check.Errors
	path, spec := field.NewPath("spec"), &v.Spec
	volume.CheckPersistentSource(&errs, path, v.Name, spec)
	volume.CheckAccessModes(&errs, path.Child("accessModes"), spec.AccessModes)
	volume.CheckMode(&errs, path.Child("volumeMode"), spec.VolumeMode)
	checkVolumeCapacity(&errs, path.Child("capacity"), spec.Capacity)
	checkReclaimPolicy(&errs, path.Child("persistentVolumeReclaimPolicy"), spec)
	checkVolumeClasses(&errs, path, spec)
	if affinity, at := spec.NodeAffinity, path.Child("nodeAffinity", "required"); affinity != nil {
		errs.NodeSelector(at, affinity.Required)
		if affinity.Required == nil {
			errs.Required(at, "")
		}
	}
	if metav1.HasAnnotation(v.ObjectMeta, corev1.MountOptionAnnotation) && !readsMountAnnotation(&spec.PersistentVolumeSource) {
		errs.Forbidden(field.NewPath("metadata", "annotations", corev1.MountOptionAnnotation), "this kind of volume ignores it")
	}
	return errs.List()
}

func checkVolumeCapacity(errs *check.Errors, path *field.Path, capacity corev1.ResourceList) {
	names := slices.Sorted(maps.Keys(capacity))
	if len(names) == 0 {
		errs.Required(path, "")
	}
	if !slices.Equal(names, []corev1.ResourceName{corev1.ResourceStorage}) {
		errs.Add(field.NotSupported(path, names, []corev1.ResourceName{corev1.ResourceStorage}))
	}
	for _, name := range names {
		volume.CheckSize(errs, path.Key(string(name)), capacity[name])
	}
}

func checkReclaimPolicy(errs *check.Errors, at *field.Path, spec *corev1.PersistentVolumeSpec) {
	policy := spec.PersistentVolumeReclaimPolicy
	check.OneOf(errs, at, policy, corev1.PersistentVolumeReclaimDelete,
		corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	if policy == corev1.PersistentVolumeReclaimRecycle && spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/" {
		errs.Forbidden(at, "recycling would erase the node's root directory")
	}
}

func checkVolumeClasses(errs *check.Errors, path *field.Path, spec *corev1.PersistentVolumeSpec) {
	if spec.StorageClassName != "" {
		errs.DNSSubdomain(path.Child("storageClassName"), spec.StorageClassName)
	}
	if spec.VolumeAttributesClassName == nil {
		return
	}
	if at := path.Child("volumeAttributesClassName"); errs.NotEmpty(at, *spec.VolumeAttributesClassName) {
		errs.DNSSubdomain(at, *spec.VolumeAttributesClassName)
	}
	if spec.CSI == nil {
		errs.Required(path.Child("csi"), "only a CSI volume has an attributes class")
	}
}

func readsMountAnnotation(s *corev1.PersistentVolumeSource) bool {
	return s.AWSElasticBlockStore != nil || s.AzureDisk != nil || s.AzureFile != nil || s.CephFS != nil || s.Cinder != nil ||
		s.GCEPersistentDisk != nil || s.Glusterfs != nil || s.ISCSI != nil || s.NFS != nil || s.PhotonPersistentDisk != nil ||
		s.Quobyte != nil || s.RBD != nil || s.VsphereVolume != nil
}

func validatePersistentVolumeUpdate(v, old *corev1.PersistentVolume) field.ErrorList {
	errs := check.Errors(validatePersistentVolume(v))
	source := v.Spec.PersistentVolumeSource.DeepCopy()
	if source.CSI != nil && old.Spec.CSI != nil && old.Spec.CSI.ControllerExpandSecretRef == nil {
		source.CSI.ControllerExpandSecretRef = nil // it may be added later
	}
	errs.Unchanged(field.NewPath("spec", "persistentvolumesource"), source, &old.Spec.PersistentVolumeSource, "the source is immutable")
	errs.Immutable(field.NewPath("volumeMode"), v.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil {
		errs.Immutable(field.NewPath("nodeAffinity"), withOldLabelNames(v.Spec.NodeAffinity, old.Spec.NodeAffinity), old.Spec.NodeAffinity)
	}
	if v.Spec.VolumeAttributesClassName == nil && old.Spec.VolumeAttributesClassName != nil {
		errs.Forbidden(field.NewPath("spec", "volumeAttributesClassName"), "may be changed, but not removed")
	}
	return errs.List()
}

// withOldLabelNames undoes the one change that an affinity allows, from a beta label to its successor.
func withOldLabelNames(affinity, old *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	affinity = affinity.DeepCopy()
	terms, oldTerms := volumeNodeTerms(affinity), volumeNodeTerms(old)
	for i := range min(len(terms), len(oldTerms)) {
		is, was := terms[i].MatchExpressions, oldTerms[i].MatchExpressions
		for j := range min(len(is), len(was)) {
			if is[j].Key == check.NodeLabelSuccessor(was[j].Key) {
				is[j].Key = was[j].Key
			}
		}
	}
	return affinity
}
