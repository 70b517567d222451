package volume

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/quantity"
)

// DefaultClaim fills in what a claim leaves out.
func DefaultClaim(claim *corev1.PersistentVolumeClaim) {
	defaultClaimSpec(&claim.Spec)
	define.OrValue(&claim.Status.Phase, corev1.ClaimPending)
	quantity.RoundToMilli(claim.Status.Capacity)
	quantity.RoundToMilli(claim.Status.AllocatedResources)
}

func defaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	define.OrPointer(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	quantity.RoundToMilli(spec.Resources.Requests)
	quantity.RoundToMilli(spec.Resources.Limits)
}

// CheckClaimSpec validates the spec of a claim, or of a template for claims.
func CheckClaimSpec(errs *check.Errors, path *field.Path, spec *corev1.PersistentVolumeClaimSpec) {
	CheckAccessModes(errs, path.Child("accessModes"), spec.AccessModes)
	CheckMode(errs, path.Child("volumeMode"), spec.VolumeMode)
	errs.LabelSelector(path.Child("selector"), spec.Selector)
	sizePath := path.Child("resources").Key(string(corev1.ResourceStorage))
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; ok {
		CheckSize(errs, sizePath, size)
	} else {
		errs.Required(sizePath, "")
	}
	if class := ptr.Deref(spec.StorageClassName, ""); class != "" {
		errs.DNSSubdomain(path.Child("storageClassName"), class)
	}
	if class := ptr.Deref(spec.VolumeAttributesClassName, ""); class != "" {
		errs.DNSSubdomain(path.Child("volumeAttributesClassName"), class)
	}
	checkDataSources(errs, path, spec)
}

// ClaimSpecWarnings returns warnings about it.
func ClaimSpecWarnings(path *field.Path, spec *corev1.PersistentVolumeClaimSpec) (warnings []string) {
	warn := func(list string, size *resource.Quantity) {
		if size.MilliValue()%1000 != 0 {
			warnings = append(warnings,
				fmt.Sprintf("%s: %s is not a whole number of bytes", path.Child("resources", list).Key("storage"), size))
		}
	}
	warn("requests", spec.Resources.Requests.Storage())
	warn("limits", spec.Resources.Limits.Storage())
	return warnings
}
