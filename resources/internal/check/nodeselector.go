package check

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// NodeSelector checks a selector of nodes, if there is one.
func (e *Errors) NodeSelector(path *field.Path, selector *corev1.NodeSelector) {
	if selector == nil {
		return
	}
	path = path.Child("nodeSelectorTerms")
	if len(selector.NodeSelectorTerms) == 0 {
		e.Required(path, "needs at least one term")
	}
	for i, term := range selector.NodeSelectorTerms {
		e.NodeSelectorTerm(path.Index(i), term)
		for j, rule := range term.MatchExpressions {
			for k, value := range rule.Values {
				e.Invalid(path.Index(i).Child("matchExpressions").Index(j).Child("values").Index(k), value, content.IsLabelValue(value)...)
			}
		}
	}
}

// NodeSelectorTerm checks one term of a selector, but allows values that no label can have.
func (e *Errors) NodeSelectorTerm(path *field.Path, term corev1.NodeSelectorTerm) {
	for i, rule := range term.MatchExpressions {
		e.nodeLabelRule(path.Child("matchExpressions").Index(i), rule)
	}
	for i, rule := range term.MatchFields {
		e.nodeFieldRule(path.Child("matchFields").Index(i), rule)
	}
}

func (e *Errors) nodeLabelRule(path *field.Path, rule corev1.NodeSelectorRequirement) {
	e.LabelKey(path.Child("key"), rule.Key)
	switch values := path.Child("values"); rule.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if len(rule.Values) == 0 {
			e.Required(values, "In and NotIn need a value")
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(rule.Values) > 0 {
			e.Forbidden(values, "Exists and DoesNotExist take no values")
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if len(rule.Values) != 1 {
			e.Required(values, "Gt and Lt take exactly one value")
		}
	default:
		e.Invalid(path.Child("operator"), rule.Operator, "must be In, NotIn, Exists, DoesNotExist, Gt or Lt")
	}
}

func (e *Errors) nodeFieldRule(path *field.Path, rule corev1.NodeSelectorRequirement) {
	if rule.Operator != corev1.NodeSelectorOpIn && rule.Operator != corev1.NodeSelectorOpNotIn {
		e.Invalid(path.Child("operator"), rule.Operator, "must be In or NotIn")
	} else if len(rule.Values) != 1 {
		e.Required(path.Child("values"), "a field is compared with exactly one value")
	}
	if rule.Key != metav1.ObjectNameField {
		e.Invalid(path.Child("key"), rule.Key, "must be "+metav1.ObjectNameField)
		return
	}
	for i, name := range rule.Values {
		e.DNSSubdomain(path.Child("values").Index(i), name)
	}
}
