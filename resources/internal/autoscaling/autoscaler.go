package autoscaling

import (
	"strconv"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
)

// HorizontalPodAutoscalers defines HorizontalPodAutoscaler.
func HorizontalPodAutoscalers() *define.Erased {
	type T = *autoscalingv2.HorizontalPodAutoscaler
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: autoscalingv2.SchemeGroupVersion, Kind: "HorizontalPodAutoscaler",
			Plural: "horizontalpodautoscalers", ShortNames: []string{"hpa"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Default: defaultAutoscaler,
		PrepareCreate: func(h T) {
			h.Status = autoscalingv2.HorizontalPodAutoscalerStatus{}
			dropTolerance(h)
		},
		Validate:     validateAutoscaler,
		Update:       define.Update[T]{ResetFields: []string{"status"}, Prepare: func(h, _ T) { dropTolerance(h) }},
		Subresources: []define.Subresource[T]{{Name: "status", Update: define.Update[T]{ResetFields: []string{"spec"}}}},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Reference", "The object that it scales.", func(h T) string {
				return h.Spec.ScaleTargetRef.Kind + "/" + h.Spec.ScaleTargetRef.Name
			}),
			define.NewColumn("Targets", "The current and wanted values of its first metrics.", summarizeTargets),
			define.NewColumn("MinPods", "The fewest replicas that it asks for.", func(h T) string {
				return strconv.Itoa(int(ptr.Deref(h.Spec.MinReplicas, 1)))
			}),
			define.NewColumn("MaxPods", "The most replicas that it asks for.", func(h T) int64 { return int64(h.Spec.MaxReplicas) }),
			define.NewColumn("Replicas", "The number of replicas that it last saw.", func(h T) int64 {
				return int64(h.Status.CurrentReplicas)
			}),
			define.AgeColumn[T](),
		},
	}.Erase()
}

const defaultCPUPercent = 80

// cpuMetric is the one metric that v1 has a field for.
func cpuMetric(percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
		Name:   corev1.ResourceCPU,
		Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent},
	}}
}

func defaultAutoscaler(h *autoscalingv2.HorizontalPodAutoscaler) {
	h.Annotations = withoutV1Annotations(h.Annotations)
	define.OrPointer(&h.Spec.MinReplicas, 1)
	if len(h.Spec.Metrics) == 0 {
		h.Spec.Metrics = []autoscalingv2.MetricSpec{cpuMetric(defaultCPUPercent)}
	}
	if len(h.Status.CurrentMetrics) == 0 {
		h.Status.CurrentMetrics = nil
	}
	if behavior := h.Spec.Behavior; behavior != nil {
		fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
		allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
		defaultRules(&behavior.ScaleUp, fourPods, allPods)
		defaultRules(&behavior.ScaleDown, allPods)
		// The window for scaling down is a setting of the controller.
		define.OrPointer(&behavior.ScaleUp.StabilizationWindowSeconds, 0)
	}
}

func defaultRules(rules **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	define.OrPointer(rules, autoscalingv2.HPAScalingRules{})
	define.OrPointer(&(*rules).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}

// dropTolerance clears a field that Kubernetes 1.34 has switched off.
func dropTolerance(h *autoscalingv2.HorizontalPodAutoscaler) {
	if behavior := h.Spec.Behavior; behavior != nil {
		for _, rules := range []*autoscalingv2.HPAScalingRules{behavior.ScaleUp, behavior.ScaleDown} {
			if rules != nil {
				rules.Tolerance = nil
			}
		}
	}
}
