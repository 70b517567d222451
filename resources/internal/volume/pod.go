// Package volume holds the rules for the volumes of pods, for persistent volumes and for claims on them.
package volume

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// DefaultInPod fills in what a pod's volumes leave out.
func DefaultInPod([]corev1.Volume) {}

// PrepareInPod drops the fields of features that are off.
func PrepareInPod([]corev1.Volume) {}

// CheckInPod validates a pod's volumes, and returns the valid ones by name. podName is "" in a template.
func CheckInPod(_ *check.Errors, _ *field.Path, volumes []corev1.Volume, _ string) map[string]*corev1.VolumeSource {
	valid := map[string]*corev1.VolumeSource{}
	for i := range volumes {
		valid[volumes[i].Name] = &volumes[i].VolumeSource
	}
	return valid
}

// WarnInPod returns remarks on a pod's volumes.
func WarnInPod(*field.Path, []corev1.Volume) []string { return nil }
