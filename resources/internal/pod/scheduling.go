package pod

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func (v *validator) scheduling(path *field.Path) {
	spec := v.spec
	v.optionalName(path.Child("nodeName"), spec.NodeName)
	v.optionalName(path.Child("priorityClassName"), spec.PriorityClassName)
	if policy := spec.PreemptionPolicy; policy != nil {
		requireOneOf(v.Errors, path.Child("preemptionPolicy"), *policy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
	v.Labels(path.Child("nodeSelector"), spec.NodeSelector)
	v.affinity(path.Child("affinity"))
	v.spread(path.Child("topologySpreadConstraints"))
	checkTolerations(v.Errors, path.Child("tolerations"), spec.Tolerations)
	gates := sets.New[string]()
	for i, gate := range spec.SchedulingGates {
		v.LabelKey(path.Child("schedulingGates").Index(i), gate.Name)
		check.Unique(v.Errors, path.Child("schedulingGates").Index(i), gates, gate.Name)
	}
}

func checkTolerations(errs *check.Errors, list *field.Path, tolerations []corev1.Toleration) {
	for i, t := range tolerations {
		// kube-apiserver reports a bad value at the operator.
		operator, effect := list.Index(i).Child("operator"), list.Index(i).Child("effect")
		if t.Key != "" {
			errs.LabelKey(list.Index(i).Child("key"), t.Key)
		} else if t.Operator != corev1.TolerationOpExists {
			errs.Invalid(operator, t.Operator, "must be Exists when there is no key")
		}
		switch t.Operator {
		case corev1.TolerationOpEqual, "":
			errs.Invalid(operator, t.Value, content.IsLabelValue(t.Value)...)
		case corev1.TolerationOpExists:
			if t.Value != "" {
				errs.Invalid(operator, t.Operator, "takes no value")
			}
		default:
			check.OneOf(errs, operator, t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		}
		if t.Effect != "" {
			check.OneOf(errs, effect, t.Effect, corev1.TaintEffectNoSchedule,
				corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		}
		if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
			errs.Invalid(effect, t.Effect, "must be NoExecute when there are tolerationSeconds")
		}
	}
}

func (v *validator) spread(list *field.Path) {
	identity := func(c *corev1.TopologySpreadConstraint) [2]string {
		return [2]string{c.TopologyKey, string(c.WhenUnsatisfiable)}
	}
	last := map[[2]string]int{}
	for i, c := range v.spec.TopologySpreadConstraints {
		last[identity(&c)] = i
	}
	for i, c := range v.spec.TopologySpreadConstraints {
		path := list.Index(i)
		if last[identity(&c)] != i {
			v.Add(field.Duplicate(path.Child("{topologyKey, whenUnsatisfiable}"), identity(&c)))
		}
		v.NotEmpty(path.Child("topologyKey"), c.TopologyKey)
		check.OneOf(v.Errors, path.Child("whenUnsatisfiable"), c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		check.Between(v.Errors, path.Child("maxSkew"), &c.MaxSkew, 1, math.MaxInt32)
		check.Between(v.Errors, path.Child("minDomains"), c.MinDomains, 1, math.MaxInt32)
		if c.MinDomains != nil && c.WhenUnsatisfiable != corev1.DoNotSchedule {
			v.Invalid(path.Child("minDomains"), *c.MinDomains, "needs whenUnsatisfiable to be DoNotSchedule")
		}
		oneOfIfSet(v.Errors, path.Child("nodeAffinityPolicy"), c.NodeAffinityPolicy,
			corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		oneOfIfSet(v.Errors, path.Child("nodeTaintsPolicy"), c.NodeTaintsPolicy,
			corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		v.podSelector(path, c.LabelSelector, c.MatchLabelKeys)
	}
}
