package autoscaling

import (
	"cmp"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Scale defines the kind of the scale subresources.
func Scale() *define.Erased {
	type T = *autoscalingv1.Scale
	name := define.NameColumn[T]()
	name.Header.Format = ""
	return define.Resource[T]{
		Traits: define.Traits{GroupVersion: autoscalingv1.SchemeGroupVersion, Kind: "Scale", Namespaced: true},
		Validate: func(s T) field.ErrorList {
			var errs check.Errors
			check.NotNegative(&errs, field.NewPath("spec", "replicas"), &s.Spec.Replicas)
			return errs.List()
		},
		Columns: []define.Column[T]{
			name,
			define.NewColumn("Desired", "How many pods are wanted.", func(s T) int64 { return int64(s.Spec.Replicas) }).Typed("integer"),
			define.NewColumn("Available", "How many there are.", func(s T) int64 { return int64(s.Status.Replicas) }).Typed("integer"),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// ScaleOf returns what an object's scale subresource shows.
func ScaleOf(obj define.Object, counts define.Scale) *autoscalingv1.Scale {
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Name: obj.GetName(), Namespace: obj.GetNamespace(), UID: obj.GetUID(),
			ResourceVersion: obj.GetResourceVersion(), CreationTimestamp: obj.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: ptr.Deref(counts.Desired, 0)},
		Status: autoscalingv1.ScaleStatus{Replicas: counts.Actual},
	}
	if selector, err := metav1.LabelSelectorAsSelector(counts.Selector); err == nil { // a stored one is valid
		scale.Status.Selector = cmp.Or(counts.SelectorText, selector.String())
	}
	return scale
}

// Desired returns the replicas that a Scale asks for.
func Desired(scale define.Object) int32 { return scale.(*autoscalingv1.Scale).Spec.Replicas }
