// Package pod holds the rules for a pod's spec, which Pods and all pod templates share.
package pod

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// DefaultTemplate fills in what a template leaves out.
func DefaultTemplate(*corev1.PodTemplateSpec) {}

// PrepareTemplate drops the fields of features that are off.
func PrepareTemplate(*corev1.PodTemplateSpec) {}

// CheckTemplate validates a template's metadata and spec.
func CheckTemplate(*check.Errors, *field.Path, *corev1.PodTemplateSpec) {}

// WarnOfTemplate returns remarks on a template that is valid but unwise.
func WarnOfTemplate(*field.Path, *corev1.PodTemplateSpec) []string { return nil }
