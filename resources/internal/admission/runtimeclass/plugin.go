// Package runtimeclass refuses the pods that need a RuntimeClass, since that resource is not served.
package runtimeclass

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// New returns the RuntimeClass plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:     "RuntimeClass",
		Rules:    []plugin.Rule{plugin.On("pods", plugin.Create)},
		Mutate:   plugin.Typed(refuseClass),
		Validate: plugin.Typed(refuseOverhead),
	}
}

func refuseClass(a *plugin.Attributes, pod, _ *corev1.Pod) error {
	if name := pod.Spec.RuntimeClassName; name != nil {
		return a.Forbid("there is no RuntimeClass named %.253q", *name)
	}
	return nil
}

func refuseOverhead(a *plugin.Attributes, pod, _ *corev1.Pod) error {
	if pod.Spec.Overhead != nil {
		return a.Forbid("only a RuntimeClass can set spec.overhead")
	}
	return nil
}
