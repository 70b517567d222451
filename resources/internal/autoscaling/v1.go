package autoscaling

import (
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coracle/coracle/resources/internal/define"
)

// V1 serves autoscalers as autoscaling/v1. What that version has no field for is kept in annotations.
func V1() *define.ErasedEquivalent {
	type T = *autoscalingv1.HorizontalPodAutoscaler
	return define.Equivalent[T, *autoscalingv2.HorizontalPodAutoscaler]{
		GroupVersion: autoscalingv1.SchemeGroupVersion,
		ToStored:     toV2,
		FromStored:   toV1,
		// This respells the annotations too, so that no client comes to own one by spelling it differently.
		Default: func(h T) {
			stored := toV2(h)
			defaultAutoscaler(stored)
			defaulted := toV1(stored)
			h.Annotations, h.Spec, h.Status = defaulted.Annotations, defaulted.Spec, defaulted.Status
		},
	}.Erase()
}

// listedSpec is an entry of the metrics annotation. Kubernetes has neither of the added keys, and its decoders skip them.
type listedSpec struct {
	autoscalingv1.MetricSpec
	// AfterCPU marks the entry that follows the metric in targetCPUUtilizationPercentage. Without a mark, that one comes last.
	AfterCPU bool                      `json:"afterCPU,omitempty"`
	Exact    *autoscalingv2.MetricSpec `json:"v2,omitempty"`
}

// listedStatus is an entry of the current-metrics annotation.
type listedStatus struct {
	autoscalingv1.MetricStatus
	Exact *autoscalingv2.MetricStatus `json:"v2,omitempty"`
}

// shorten returns a metric in v1's terms. If something is lost that way, it also returns the exact one.
func shorten[V1, V2 any](metric V2, down func(V2) V1, up func(V1) V2) (short V1, exact *V2) {
	short = down(metric)
	if !equality.Semantic.DeepEqual(up(short), metric) {
		exact = &metric
	}
	return short, exact
}

// restore undoes shorten, unless a client has edited the short metric.
func restore[V1, V2 any](short V1, exact *V2, down func(V2) V1, up func(V1) V2) V2 {
	if exact != nil && equality.Semantic.DeepEqual(down(*exact), short) {
		return *exact
	}
	return up(short)
}

func toV1(h *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv1.HorizontalPodAutoscaler {
	out := &autoscalingv1.HorizontalPodAutoscaler{
		ObjectMeta: h.ObjectMeta,
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(h.Spec.ScaleTargetRef),
			MinReplicas:    h.Spec.MinReplicas, MaxReplicas: h.Spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: h.Status.ObservedGeneration, LastScaleTime: h.Status.LastScaleTime,
			CurrentReplicas: h.Status.CurrentReplicas, DesiredReplicas: h.Status.DesiredReplicas,
		},
	}
	out.Annotations = withoutV1Annotations(h.Annotations)

	var others []listedSpec
	cpu := slices.IndexFunc(h.Spec.Metrics, isCPUMetric)
	for i, metric := range h.Spec.Metrics {
		if i == cpu {
			out.Spec.TargetCPUUtilizationPercentage = metric.Resource.Target.AverageUtilization
			continue
		}
		short, exact := shorten(metric, specToV1, specToV2)
		others = append(others, listedSpec{MetricSpec: short, Exact: exact, AfterCPU: cpu >= 0 && i == cpu+1})
	}
	var current []listedStatus
	for _, metric := range h.Status.CurrentMetrics {
		s := metric.Resource
		if metric.Type == autoscalingv2.ResourceMetricSourceType && s != nil &&
			s.Name == corev1.ResourceCPU && s.Current.AverageUtilization != nil {
			out.Status.CurrentCPUUtilizationPercentage = s.Current.AverageUtilization
		}
		short, exact := shorten(metric, statusToV1, statusToV2)
		current = append(current, listedStatus{MetricStatus: short, Exact: exact})
	}
	writeList(&out.ObjectMeta, metricsAnnotation, others)
	writeList(&out.ObjectMeta, currentMetricsAnnotation, current)
	writeList(&out.ObjectMeta, conditionsAnnotation, h.Status.Conditions)
	writeBehavior(&out.ObjectMeta, h.Spec.Behavior)
	return out
}

func isCPUMetric(metric autoscalingv2.MetricSpec) bool {
	percent := orZero(metric.Resource).Target.AverageUtilization
	return percent != nil && equality.Semantic.DeepEqual(metric, cpuMetric(*percent))
}

func toV2(h *autoscalingv1.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	out := &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: h.ObjectMeta,
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(h.Spec.ScaleTargetRef),
			MinReplicas:    h.Spec.MinReplicas, MaxReplicas: h.Spec.MaxReplicas,
			Metrics: wantedMetrics(h), Behavior: readBehavior(h.Annotations),
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: h.Status.ObservedGeneration, LastScaleTime: h.Status.LastScaleTime,
			CurrentReplicas: h.Status.CurrentReplicas, DesiredReplicas: h.Status.DesiredReplicas,
			CurrentMetrics: currentMetrics(h),
			Conditions:     readList[autoscalingv2.HorizontalPodAutoscalerCondition](h.Annotations, conditionsAnnotation),
		},
	}
	out.Annotations = withoutV1Annotations(h.Annotations)
	return out
}

func wantedMetrics(h *autoscalingv1.HorizontalPodAutoscaler) (metrics []autoscalingv2.MetricSpec) {
	listed := readList[listedSpec](h.Annotations, metricsAnnotation)
	cpu := len(listed)
	for i, entry := range listed {
		metrics = append(metrics, restore(entry.MetricSpec, entry.Exact, specToV1, specToV2))
		if entry.AfterCPU {
			cpu = i
		}
	}
	if percent := h.Spec.TargetCPUUtilizationPercentage; percent != nil {
		metrics = slices.Insert(metrics, cpu, cpuMetric(*percent))
	}
	return metrics
}

// currentMetrics prefers the annotation, which lists the CPU too.
func currentMetrics(h *autoscalingv1.HorizontalPodAutoscaler) (metrics []autoscalingv2.MetricStatus) {
	listed := readList[listedStatus](h.Annotations, currentMetricsAnnotation)
	for _, entry := range listed {
		metrics = append(metrics, restore(entry.MetricStatus, entry.Exact, statusToV1, statusToV2))
	}
	if percent := h.Status.CurrentCPUUtilizationPercentage; percent != nil && listed == nil {
		metrics = append(metrics, statusToV2(autoscalingv1.MetricStatus{
			Type:     autoscalingv1.ResourceMetricSourceType,
			Resource: &autoscalingv1.ResourceMetricStatus{Name: corev1.ResourceCPU, CurrentAverageUtilization: percent},
		}))
	}
	return metrics
}
