// Package defaulttolerations lets a pod stay for five minutes on a node that is not ready or cannot be reached,
// unless the pod has its own toleration for that.
package defaulttolerations

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

const tolerationSeconds int64 = 300

// New returns the DefaultTolerationSeconds plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:   "DefaultTolerationSeconds",
		Rules:  []plugin.Rule{plugin.On("pods", plugin.Create, plugin.Update)},
		Mutate: plugin.Typed(addTolerations),
	}
}

func addTolerations(_ *plugin.Attributes, pod, _ *corev1.Pod) error {
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		isAboutTaint := func(t corev1.Toleration) bool {
			return (t.Key == taint || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}
		if !slices.ContainsFunc(pod.Spec.Tolerations, isAboutTaint) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: taint, Operator: corev1.TolerationOpExists,
				Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(tolerationSeconds),
			})
		}
	}
	return nil
}
