package volumes

import (
	"maps"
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

func validateClaim(c *corev1.PersistentVolumeClaim) field.ErrorList {
	var errs check.Errors
	volume.CheckClaimSpec(&errs, field.NewPath("spec"), &c.Spec)
	return errs.List()
}

func validateClaimUpdate(c, old *corev1.PersistentVolumeClaim) field.ErrorList {
	errs, path := check.Errors(validateClaim(c)), field.NewPath("spec")
	errs.Unchanged(path, &c.Spec, permittedClaimSpec(c, old),
		"only the size and the attributes class may change, and only once the claim is bound")
	errs.Immutable(field.NewPath("volumeMode"), c.Spec.VolumeMode, old.Spec.VolumeMode)

	const key = corev1.BetaStorageClassAnnotation
	movesToField := metav1.HasAnnotation(old.ObjectMeta, key) && !metav1.HasAnnotation(c.ObjectMeta, key) && fillsInClass(c, old)
	if !movesToField {
		errs.Immutable(field.NewPath("metadata", "annotations", key), c.Annotations[key], old.Annotations[key])
	}
	// A client may take back some of a growth that has not happened yet.
	size := c.Spec.Resources.Requests.Storage()
	if size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		errs.Forbidden(path.Child("resources", "requests", "storage"), "may be lowered only to more than status.capacity")
	}
	class := c.Spec.VolumeAttributesClassName
	if old.Status.CurrentVolumeAttributesClassName != nil &&
		ptr.Deref(class, "") == "" && !ptr.Equal(class, old.Spec.VolumeAttributesClassName) {
		errs.Forbidden(path.Child("volumeAttributesClassName"), "may not be removed once a class is in effect")
	}
	return errs.List()
}

// permittedClaimSpec returns the old spec with those of the changes that a client may make.
func permittedClaimSpec(c, old *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaimSpec {
	spec := old.Spec.DeepCopy()
	define.OrValue(&spec.VolumeName, c.Spec.VolumeName)
	if fillsInClass(c, old) {
		spec.StorageClassName = c.Spec.StorageClassName
	}
	if old.Status.Phase == corev1.ClaimBound {
		spec.VolumeAttributesClassName = c.Spec.VolumeAttributesClassName
		if size, ok := c.Spec.Resources.Requests[corev1.ResourceStorage]; ok {
			spec.Resources.Requests[corev1.ResourceStorage] = size // a stored claim always has requests
		} else if c.Spec.Resources.Requests != nil {
			delete(spec.Resources.Requests, corev1.ResourceStorage)
		}
	}
	return spec
}

// fillsInClass reports whether an update sets storageClassName for the first time, in agreement with any annotation.
func fillsInClass(c, old *corev1.PersistentVolumeClaim) bool {
	class := c.Spec.StorageClassName
	return old.Spec.StorageClassName == nil && class != nil && storageClassOf(old, *class) == *class
}

func validateClaimStatus(c, _ *corev1.PersistentVolumeClaim) field.ErrorList {
	var errs check.Errors
	path, status := field.NewPath("status"), &c.Status
	for _, name := range slices.Sorted(maps.Keys(status.Capacity)) {
		quantity.Check(&errs, path.Child("capacity").Key(string(name)), corev1.ResourceStorage, status.Capacity[name])
	}
	for _, name := range slices.Sorted(maps.Keys(status.AllocatedResources)) {
		if at := path.Child("allocatedResources"); checkClaimResourceName(&errs, at, name) {
			quantity.Check(&errs, at.Key(string(name)), corev1.ResourceStorage, status.AllocatedResources[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(status.AllocatedResourceStatuses)) {
		at := path.Child("allocatedResourceStatuses")
		checkClaimResourceName(&errs, at, name)
		check.OneOf(&errs, at, status.AllocatedResourceStatuses[name],
			corev1.PersistentVolumeClaimControllerResizeInProgress, corev1.PersistentVolumeClaimControllerResizeInfeasible,
			corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimNodeResizeInProgress,
			corev1.PersistentVolumeClaimNodeResizeInfeasible)
	}
	return errs.List()
}

// checkClaimResourceName requires storage, or a resource in someone else's domain, and reports whether it is one.
func checkClaimResourceName(errs *check.Errors, path *field.Path, name corev1.ResourceName) bool {
	before, text := len(*errs), string(name)
	errs.LabelKey(path, text)
	if len(*errs) == before && (!strings.Contains(text, "/") || strings.Contains(text, corev1.ResourceDefaultNamespacePrefix)) {
		check.OneOf(errs, path, name, corev1.ResourceStorage)
	}
	return len(*errs) == before
}
