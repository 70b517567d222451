package pod

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// The two lists that each kind of affinity has.
const (
	required  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred = "preferredDuringSchedulingIgnoredDuringExecution"
)

func nodeAffinity(spec *corev1.PodSpec) corev1.NodeAffinity {
	return orZero(orZero(spec.Affinity).NodeAffinity)
}

// requiredNodeTerms returns the alternatives of which a node must meet one, if there are any.
func requiredNodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	return orZero(nodeAffinity(spec).RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
}

// podTerm is a term of pod affinity or anti-affinity.
type podTerm struct {
	*corev1.PodAffinityTerm
	path *field.Path
	// A required term has no weight.
	weight     *int32
	weightPath *field.Path
}

// podTerms takes the path of the affinity.
func podTerms(path *field.Path, spec *corev1.PodSpec) (terms []podTerm) {
	add := func(path *field.Path, lists corev1.PodAffinity) {
		for i := range lists.RequiredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, podTerm{
				PodAffinityTerm: &lists.RequiredDuringSchedulingIgnoredDuringExecution[i], path: path.Child(required).Index(i),
			})
		}
		for i := range lists.PreferredDuringSchedulingIgnoredDuringExecution {
			term, at := &lists.PreferredDuringSchedulingIgnoredDuringExecution[i], path.Child(preferred).Index(i)
			terms = append(terms, podTerm{&term.PodAffinityTerm, at.Child("podAffinityTerm"), &term.Weight, at.Child("weight")})
		}
	}
	affinity := orZero(spec.Affinity)
	add(path.Child("podAffinity"), orZero(affinity.PodAffinity))
	add(path.Child("podAntiAffinity"), corev1.PodAffinity(orZero(affinity.PodAntiAffinity)))
	return terms
}

func (v *validator) affinity(path *field.Path) {
	const maxWeight = 100
	nodes := nodeAffinity(v.spec)
	v.NodeSelector(path.Child("nodeAffinity", required), nodes.RequiredDuringSchedulingIgnoredDuringExecution)
	for i, term := range nodes.PreferredDuringSchedulingIgnoredDuringExecution {
		at := path.Child("nodeAffinity", preferred).Index(i)
		check.Between(v.Errors, at.Child("weight"), &term.Weight, 1, maxWeight)
		v.NodeSelectorTerm(at.Child("preference"), term.Preference)
	}
	for _, term := range podTerms(path, v.spec) {
		check.Between(v.Errors, term.weightPath, term.weight, 1, maxWeight)
		v.podTerm(term.path, term.PodAffinityTerm)
	}
}

func (v *validator) podTerm(path *field.Path, term *corev1.PodAffinityTerm) {
	v.NotEmpty(path.Child("topologyKey"), term.TopologyKey)
	v.LabelKey(path.Child("topologyKey"), term.TopologyKey)
	v.LabelSelector(path.Child("namespaceSelector"), term.NamespaceSelector)
	for _, name := range term.Namespaces {
		v.DNSLabel(path.Child("namespace"), name)
	}
	v.podSelector(path, term.LabelSelector, term.MatchLabelKeys)
	v.labelKeys(path.Child("mismatchLabelKeys"), term.LabelSelector, term.MismatchLabelKeys)
	mismatched := sets.New(term.MismatchLabelKeys...)
	for i, key := range term.MatchLabelKeys {
		if mismatched.Has(key) {
			v.Invalid(path.Child("matchLabelKeys").Index(i), key, "is in mismatchLabelKeys too")
		}
	}
}

// podSelector checks the labelSelector and matchLabelKeys that pick other pods.
// A Pod's selector has gained an expression for each key by now, so only a second mention is the client's.
func (v *validator) podSelector(path *field.Path, selector *metav1.LabelSelector, keys []string) {
	v.LabelSelector(path.Child("labelSelector"), selector)
	v.labelKeys(path.Child("matchLabelKeys"), selector, keys)
	if selector == nil {
		return
	}
	positions := map[string]int{}
	for i, key := range keys {
		positions[key] = i
	}
	mentioned := sets.KeySet(selector.MatchLabels)
	for _, expression := range selector.MatchExpressions {
		if i, ok := positions[expression.Key]; ok && mentioned.Has(expression.Key) {
			v.Invalid(path.Index(i), expression.Key, "is in both matchLabelKeys and labelSelector")
		}
		mentioned.Insert(expression.Key)
	}
}

func (v *validator) labelKeys(path *field.Path, selector *metav1.LabelSelector, keys []string) {
	if len(keys) > 0 && selector == nil {
		v.Forbidden(path, "needs a labelSelector")
		return
	}
	for i, key := range keys {
		v.LabelKey(path.Index(i), key)
	}
}

// resolveLabelKeys narrows each selector by the pod's own values for its matchLabelKeys and mismatchLabelKeys.
func resolveLabelKeys(spec *corev1.PodSpec, labels map[string]string) {
	narrow := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			// An overlong value is refused anyway, and is not worth repeating.
			if value, ok := labels[key]; ok && selector != nil {
				value = value[:min(len(value), content.LabelValueMaxLength+1)]
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	for _, term := range podTerms(nil, spec) {
		narrow(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		narrow(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		narrow(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
	}
}
