package autoscaling

import (
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

const unknown = "<unknown>"

// summarizeTargets pairs each metric with the status in the same position.
func summarizeTargets(h *autoscalingv2.HorizontalPodAutoscaler) string {
	const shown = 2
	var targets []string
	for i, metric := range h.Spec.Metrics {
		if i == shown {
			return fmt.Sprintf("%s + %d more...", strings.Join(targets, ", "), len(h.Spec.Metrics)-shown)
		}
		var status autoscalingv2.MetricStatus
		if i < len(h.Status.CurrentMetrics) {
			status = h.Status.CurrentMetrics[i]
		}
		targets = append(targets, describeMetric(metric, status))
	}
	return strings.Join(targets, ", ")
}

func describeMetric(metric autoscalingv2.MetricSpec, status autoscalingv2.MetricStatus) string {
	switch {
	case metric.Object != nil:
		return describeValue(metric.Object.Target, orZero(status.Object).Current)
	case metric.External != nil:
		return describeValue(metric.External.Target, orZero(status.External).Current)
	case metric.Pods != nil:
		return fraction(orZero(status.Pods).Current.AverageValue, metric.Pods.Target.AverageValue)
	case metric.Resource != nil:
		return describeUsage(metric.Resource.Name, metric.Resource.Target, orZero(status.Resource).Current)
	case metric.ContainerResource != nil:
		return describeUsage(metric.ContainerResource.Name, metric.ContainerResource.Target, orZero(status.ContainerResource).Current)
	}
	return unknown
}

func describeValue(target autoscalingv2.MetricTarget, current autoscalingv2.MetricValueStatus) string {
	if target.AverageValue != nil {
		return fraction(current.AverageValue, target.AverageValue) + " (avg)"
	}
	return fraction(current.Value, target.Value)
}

func describeUsage(name corev1.ResourceName, target autoscalingv2.MetricTarget, current autoscalingv2.MetricValueStatus) string {
	if target.AverageValue != nil {
		return fmt.Sprintf("%s: %s", name, fraction(current.AverageValue, target.AverageValue))
	}
	used := unknown
	if current.AverageUtilization != nil {
		used = fmt.Sprintf("%d%%", *current.AverageUtilization)
	}
	return fmt.Sprintf("%s: %s/%d%%", name, used, orZero(target.AverageUtilization))
}

func fraction(current, target *resource.Quantity) string {
	if current == nil {
		return unknown + "/" + target.String()
	}
	return current.String() + "/" + target.String()
}

func orZero[T any](pointer *T) (zero T) { return ptr.Deref(pointer, zero) }
