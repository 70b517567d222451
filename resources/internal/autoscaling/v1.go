package autoscaling

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/coracle/coracle/resources/internal/define"
)

// V1 serves autoscalers as autoscaling/v1.
func V1() *define.ErasedEquivalent {
	type T = *autoscalingv1.HorizontalPodAutoscaler
	type S = *autoscalingv2.HorizontalPodAutoscaler
	return define.Equivalent[T, S]{
		GroupVersion: autoscalingv1.SchemeGroupVersion,
		ToStored:     func(h T) S { return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: h.ObjectMeta} },
		FromStored:   func(h S) T { return &autoscalingv1.HorizontalPodAutoscaler{ObjectMeta: h.ObjectMeta} },
	}.Erase()
}
