package autoscaling

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/coracle/coracle/resources/internal/define"
)

// HorizontalPodAutoscalers defines HorizontalPodAutoscaler.
func HorizontalPodAutoscalers() *define.Erased {
	type T = *autoscalingv2.HorizontalPodAutoscaler
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: autoscalingv2.SchemeGroupVersion, Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers", ShortNames: []string{"hpa"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
