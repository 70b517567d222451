// Package priority gives a pod the priority of its class.
// It knows the two classes that every cluster has. There are no PriorityClass objects to define more.
package priority

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/define"
)

// New returns the Priority plugin.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:   "Priority",
		Rules:  []plugin.Rule{plugin.On("pods", plugin.Create, plugin.Update)},
		Mutate: plugin.Typed(setPriority),
	}
}

func setPriority(a *plugin.Attributes, pod, old *corev1.Pod) error {
	spec := &pod.Spec
	if old != nil {
		// A client that sends its manifest again does not know what was filled in.
		spec.Priority = cmp.Or(spec.Priority, old.Spec.Priority)
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
		return nil
	}
	var priority int32
	switch spec.PriorityClassName {
	case "":
	case "system-cluster-critical":
		priority = 2_000_000_000
	case "system-node-critical":
		priority = 2_000_001_000
	default:
		return a.Forbid("there is no PriorityClass named %.253q", spec.PriorityClassName)
	}
	define.OrPointer(&spec.Priority, priority)
	define.OrPointer(&spec.PreemptionPolicy, corev1.PreemptLowerPriority)
	if *spec.Priority != priority || *spec.PreemptionPolicy != corev1.PreemptLowerPriority {
		return a.Forbid("the priority class makes spec.priority %d and spec.preemptionPolicy %s", priority, corev1.PreemptLowerPriority)
	}
	return nil
}
