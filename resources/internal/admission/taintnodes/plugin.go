// Package taintnodes keeps pods off a new node until a controller, or a person, has found it ready.
package taintnodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// New returns the TaintNodesByCondition plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:   "TaintNodesByCondition",
		Rules:  []plugin.Rule{plugin.On("nodes", plugin.Create)},
		Mutate: plugin.Typed(addTaint),
	}
}

func addTaint(_ *plugin.Attributes, node, _ *corev1.Node) error {
	notReady := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&notReady) }) {
		node.Spec.Taints = append(node.Spec.Taints, notReady)
	}
	return nil
}
