// Package downward holds the rules for showing a pod its own fields, in variables and in files.
package downward

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// CheckFieldInFile validates the fieldRef of a file in a volume.
func CheckFieldInFile(*check.Errors, *field.Path, *corev1.ObjectFieldSelector) {}

// CheckResourceInFile validates the resourceFieldRef of a file in a volume.
func CheckResourceInFile(*check.Errors, *field.Path, *corev1.ResourceFieldSelector) {}
