package volume

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// DefaultClaim fills in what a claim leaves out.
func DefaultClaim(*corev1.PersistentVolumeClaim) {}

// CheckClaimSpec validates the spec of a claim, or of a template for claims.
func CheckClaimSpec(*check.Errors, *field.Path, *corev1.PersistentVolumeClaimSpec) {}

// WarnOfClaimSpec returns remarks on it.
func WarnOfClaimSpec(*field.Path, *corev1.PersistentVolumeClaimSpec) []string { return nil }
