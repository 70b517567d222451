// Package extensions serves some of today's resources as extensions/v1beta1, for old manifests and firmware.
package extensions

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/api/extensions/v1beta1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/resources/internal/define"
)

func deprecation(kind, successor string) string {
	return "extensions/v1beta1 " + kind + " is deprecated, and gone from Kubernetes; use " + successor + " " + kind
}

// Scale defines the kind of this version's scale subresources.
func Scale() *define.ErasedEquivalent {
	return define.Equivalent[*v1beta1.Scale, *autoscalingv1.Scale]{
		GroupVersion: v1beta1.SchemeGroupVersion,
		ToStored: func(s *v1beta1.Scale) *autoscalingv1.Scale {
			return &autoscalingv1.Scale{
				ObjectMeta: s.ObjectMeta, Spec: autoscalingv1.ScaleSpec(s.Spec),
				Status: autoscalingv1.ScaleStatus{Replicas: s.Status.Replicas, Selector: s.Status.TargetSelector},
			}
		},
		FromStored: func(s *autoscalingv1.Scale) *v1beta1.Scale {
			status := v1beta1.ScaleStatus{Replicas: s.Status.Replicas, TargetSelector: s.Status.Selector}
			if plain, err := labels.ConvertSelectorToLabelsMap(s.Status.Selector); err == nil { // expressions have no such form
				status.Selector = plain
			}
			return &v1beta1.Scale{ObjectMeta: s.ObjectMeta, Spec: v1beta1.ScaleSpec(s.Spec), Status: status}
		},
	}.Erase()
}
