package autoscaling

import (
	"encoding/json"
	"maps"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/internal/document"
)

// These exist only in v1. One that cannot be read counts as absent, as in Kubernetes.
const (
	annotationPrefix         = "autoscaling.alpha.kubernetes.io/"
	metricsAnnotation        = annotationPrefix + "metrics"
	currentMetricsAnnotation = annotationPrefix + "current-metrics"
	conditionsAnnotation     = annotationPrefix + "conditions"
	behaviorAnnotation       = annotationPrefix + "behavior"
)

// withoutV1Annotations returns a copy.
func withoutV1Annotations(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	for _, key := range []string{
		metricsAnnotation, currentMetricsAnnotation, conditionsAnnotation, behaviorAnnotation,
		annotationPrefix + "scale-up-tolerance", annotationPrefix + "scale-down-tolerance",
	} {
		delete(kept, key)
	}
	if len(kept) == 0 {
		return nil
	}
	return kept
}

func writeList[T any](meta *metav1.ObjectMeta, key string, list []T) {
	if len(list) > 0 {
		text, _ := json.Marshal(list) // numbers, text and times cannot fail
		metav1.SetMetaDataAnnotation(meta, key, string(text))
	}
}

// readList decodes an annotation as a body of its own, so that the limits on lists and quantities reach inside it.
func readList[T any](annotations map[string]string, key string) []T {
	var body struct {
		runtime.Object `json:"-"`
		List           []T
	}
	text, ok := annotations[key]
	if !ok {
		return nil
	}
	if _, err := document.Decode(runtime.ContentTypeJSON, []byte(`{"List":`+text+`}`), &body); err != nil {
		return nil
	}
	return body.List
}

// The behavior annotation has capitalized keys, and nulls for what is absent.
type (
	annotatedBehavior struct{ ScaleUp, ScaleDown *annotatedRules }
	annotatedRules    struct {
		StabilizationWindowSeconds *int32
		SelectPolicy               *autoscalingv2.ScalingPolicySelect
		Policies                   []annotatedPolicy
		// Tolerance is never stored, so it is never parsed.
		Tolerance json.RawMessage
	}
	annotatedPolicy struct {
		Type                 autoscalingv2.HPAScalingPolicyType
		Value, PeriodSeconds int32
	}
)

func writeBehavior(meta *metav1.ObjectMeta, behavior *autoscalingv2.HorizontalPodAutoscalerBehavior) {
	convert := func(rules *autoscalingv2.HPAScalingRules) *annotatedRules {
		if rules == nil {
			return nil
		}
		out := &annotatedRules{StabilizationWindowSeconds: rules.StabilizationWindowSeconds, SelectPolicy: rules.SelectPolicy}
		if rules.Policies != nil { // validation refuses an empty list, while an absent one has a default
			out.Policies = make([]annotatedPolicy, len(rules.Policies))
		}
		for i, policy := range rules.Policies {
			out.Policies[i] = annotatedPolicy(policy)
		}
		return out
	}
	if behavior != nil {
		text, _ := json.Marshal(annotatedBehavior{convert(behavior.ScaleUp), convert(behavior.ScaleDown)}) // numbers and text cannot fail
		metav1.SetMetaDataAnnotation(meta, behaviorAnnotation, string(text))
	}
}

// readBehavior takes keys in either case.
func readBehavior(annotations map[string]string) *autoscalingv2.HorizontalPodAutoscalerBehavior {
	convert := func(rules *annotatedRules) *autoscalingv2.HPAScalingRules {
		if rules == nil {
			return nil
		}
		out := &autoscalingv2.HPAScalingRules{
			StabilizationWindowSeconds: rules.StabilizationWindowSeconds, SelectPolicy: rules.SelectPolicy,
		}
		if rules.Policies != nil {
			out.Policies = make([]autoscalingv2.HPAScalingPolicy, len(rules.Policies))
		}
		for i, policy := range rules.Policies {
			out.Policies[i] = autoscalingv2.HPAScalingPolicy(policy)
		}
		return out
	}
	var behavior annotatedBehavior
	text := []byte(annotations[behaviorAnnotation])
	if document.CheckShape(text) != nil || json.Unmarshal(text, &behavior) != nil || behavior == (annotatedBehavior{}) {
		return nil
	}
	return &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: convert(behavior.ScaleUp), ScaleDown: convert(behavior.ScaleDown)}
}
