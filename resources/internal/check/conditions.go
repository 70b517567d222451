package check

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Conditions checks the standard conditions of a status.
func (e *Errors) Conditions(path *field.Path, conditions []metav1.Condition) {
	seen := sets.New[string]()
	for i, condition := range conditions {
		path := path.Index(i)
		Unique(e, path.Child("type"), seen, condition.Type)
		e.LabelKey(path.Child("type"), condition.Type)
		OneOf(e, path.Child("status"), condition.Status, metav1.ConditionFalse, metav1.ConditionTrue, metav1.ConditionUnknown)
		// The library is newer than the kube-apiserver that Coracle answers like, and gives errors in these two fields other types.
		condition.Type, condition.Status = "Valid", metav1.ConditionTrue
		e.Add(metavalidation.ValidateCondition(condition, path)...)
	}
}
