package core

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/pod"
)

func admitPod(c define.Cluster, p, old *corev1.Pod) error {
	tolerateBriefly(&p.Spec, corev1.TaintNodeNotReady)
	tolerateBriefly(&p.Spec, corev1.TaintNodeUnreachable)
	if old != nil {
		// A client that sends its manifest again does not know what was filled in.
		p.Spec.Priority = cmp.Or(p.Spec.Priority, old.Spec.Priority)
		p.Spec.PreemptionPolicy = cmp.Or(p.Spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
		return nil
	}
	if err := setPriority(&p.Spec); err != nil {
		return err
	}
	if name := p.Spec.RuntimeClassName; name != nil {
		return define.Refuse("there is no RuntimeClass named %.253q", *name)
	}
	c.Warn(pod.AdoptAppArmorAnnotations(&p.Spec, p.Annotations)...)
	return nil
}

func vetPod(_ define.Cluster, p, old *corev1.Pod) error {
	if old == nil && p.Spec.Overhead != nil {
		return define.Refuse("only a RuntimeClass can set spec.overhead")
	}
	return nil
}

// tolerateBriefly lets a pod sit out a node's short absence, unless it says itself how to take that.
func tolerateBriefly(spec *corev1.PodSpec, taint string) {
	const seconds int64 = 300
	if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == taint || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
	}) {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(seconds),
		})
	}
}

// setPriority knows the two classes that every cluster has. There are no PriorityClass objects to define more.
func setPriority(spec *corev1.PodSpec) error {
	var priority int32
	switch spec.PriorityClassName {
	case "":
	case "system-cluster-critical":
		priority = 2_000_000_000
	case "system-node-critical":
		priority = 2_000_001_000
	default:
		return define.Refuse("there is no PriorityClass named %.253q", spec.PriorityClassName)
	}
	define.OrPointer(&spec.Priority, priority)
	define.OrPointer(&spec.PreemptionPolicy, corev1.PreemptLowerPriority)
	if *spec.Priority != priority || *spec.PreemptionPolicy != corev1.PreemptLowerPriority {
		return define.Refuse("the priority class makes spec.priority %d and spec.preemptionPolicy %s", priority, corev1.PreemptLowerPriority)
	}
	return nil
}
