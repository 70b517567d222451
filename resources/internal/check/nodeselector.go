package check

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// NodeSelector checks a selector of nodes, if there is one.
func (e *Errors) NodeSelector(*field.Path, *corev1.NodeSelector) {}
