// Package storageprotection adds the finalizers that keep a volume while it is bound, and a claim while a pod uses it.
// A controller removes them.
package storageprotection

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/define"
)

// New returns the StorageObjectInUseProtection plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:   "StorageObjectInUseProtection",
		Rules:  []plugin.Rule{plugin.On("persistentvolumes", plugin.Create), plugin.On("persistentvolumeclaims", plugin.Create)},
		Mutate: plugin.Typed(addFinalizer),
	}
}

func addFinalizer(_ *plugin.Attributes, obj, _ define.Object) error {
	finalizer := "kubernetes.io/pv-protection"
	if _, isClaim := obj.(*corev1.PersistentVolumeClaim); isClaim {
		finalizer = "kubernetes.io/pvc-protection"
	}
	if !slices.Contains(obj.GetFinalizers(), finalizer) {
		obj.SetFinalizers(append(obj.GetFinalizers(), finalizer))
	}
	return nil
}
