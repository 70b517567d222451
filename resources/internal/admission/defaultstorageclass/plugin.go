// Package defaultstorageclass gives a new claim the default storage class, unless it names a class or asks for none.
package defaultstorageclass

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/storage"
)

// New returns the DefaultStorageClass plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:   "DefaultStorageClass",
		Rules:  []plugin.Rule{plugin.On("persistentvolumeclaims", plugin.Create)},
		Mutate: plugin.Typed(setClass),
	}
}

// setClass picks the newest of the default classes, and the first by name among equally new ones.
func setClass(a *plugin.Attributes, claim, _ *corev1.PersistentVolumeClaim) error {
	if claim.Spec.StorageClassName != nil || metav1.HasAnnotation(claim.ObjectMeta, corev1.BetaStorageClassAnnotation) {
		return nil
	}
	var newest *storagev1.StorageClass
	return define.Each(a.Objects, storagev1.Resource("storageclasses"), "", "", func(class *storagev1.StorageClass) error {
		if storage.IsDefaultClass(class) && (newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp)) {
			newest = class
			claim.Spec.StorageClassName = new(class.Name)
		}
		return nil
	})
}
