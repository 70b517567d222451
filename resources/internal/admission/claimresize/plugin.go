// Package claimresize lets a claim grow only if its storage class allows that.
package claimresize

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/core/volumes"
	"github.com/coracle/coracle/resources/internal/define"
)

// New returns the PersistentVolumeClaimResize plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:     "PersistentVolumeClaimResize",
		Rules:    []plugin.Rule{plugin.On("persistentvolumeclaims", plugin.Update)},
		Validate: plugin.Typed(checkGrowth),
	}
}

func checkGrowth(a *plugin.Attributes, claim, old *corev1.PersistentVolumeClaim) error {
	if claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	if name := volumes.ClaimClass(claim); name == volumes.ClaimClass(old) {
		class, err := define.Get[*storagev1.StorageClass](a.Objects, storagev1.Resource("storageclasses"), "", name)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if class != nil && ptr.Deref(class.AllowVolumeExpansion, false) {
			return nil
		}
	}
	return a.Forbid("a claim can grow only if its storage class has allowVolumeExpansion")
}
