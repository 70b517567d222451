package autoscaling

import (
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/quantity"
)

func validateAutoscaler(h *autoscalingv2.HorizontalPodAutoscaler) field.ErrorList {
	var errs check.Errors
	spec, path := &h.Spec, field.NewPath("spec")
	// Of the core group's kinds, only ReplicationController can be scaled.
	target, targetPath := spec.ScaleTargetRef, path.Child("scaleTargetRef")
	if version, ok := checkReference(&errs, targetPath, target); ok && version.Group == "" && target.Kind != "ReplicationController" {
		errs.Invalid(targetPath.Child("apiVersion"), target.APIVersion, "must name a group, as apps/v1 does")
	}
	checkReplicas(&errs, path, spec)
	for i := range spec.Metrics {
		checkMetric(&errs, path.Child("metrics").Index(i), &spec.Metrics[i])
	}
	if behavior := spec.Behavior; behavior != nil {
		checkRules(&errs, path.Child("behavior", "scaleUp"), behavior.ScaleUp)
		checkRules(&errs, path.Child("behavior", "scaleDown"), behavior.ScaleDown)
	}
	check.NotNegative(&errs, field.NewPath("status", "currentReplicas"), &h.Status.CurrentReplicas)
	check.NotNegative(&errs, field.NewPath("status", "desiredReplicas"), &h.Status.DesiredReplicas)
	return errs.List()
}

func checkPositive(errs *check.Errors, path *field.Path, number *int32) {
	if number != nil && *number < 1 {
		errs.Invalid(path, *number, "must be at least 1")
	}
}

func checkReplicas(errs *check.Errors, path *field.Path, spec *autoscalingv2.HorizontalPodAutoscalerSpec) {
	checkPositive(errs, path.Child("minReplicas"), spec.MinReplicas)
	checkPositive(errs, path.Child("maxReplicas"), &spec.MaxReplicas)
	if spec.MinReplicas == nil {
		return
	}
	if spec.MaxReplicas < *spec.MinReplicas {
		errs.Invalid(path.Child("maxReplicas"), spec.MaxReplicas, "must not be less than minReplicas")
	}
	needsNoPods := func(m autoscalingv2.MetricSpec) bool {
		return m.Type == autoscalingv2.ObjectMetricSourceType || m.Type == autoscalingv2.ExternalMetricSourceType
	}
	if *spec.MinReplicas == 0 && !slices.ContainsFunc(spec.Metrics, needsNoPods) {
		errs.Forbidden(path.Child("metrics"), "without an Object or External metric, nothing could scale up from zero")
	}
}

// checkReference returns the reference's group and version, if they parse.
func checkReference(errs *check.Errors, path *field.Path, ref autoscalingv2.CrossVersionObjectReference) (schema.GroupVersion, bool) {
	errs.PathSegment(path.Child("kind"), ref.Kind)
	errs.PathSegment(path.Child("name"), ref.Name)
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		errs.Invalid(path.Child("apiVersion"), ref.APIVersion, "can hold only one slash")
	}
	return version, err == nil
}

func checkRules(errs *check.Errors, path *field.Path, rules *autoscalingv2.HPAScalingRules) {
	const maxWindow, maxPeriod = 3600, 1800
	if rules == nil {
		return
	}
	check.Between(errs, path.Child("stabilizationWindowSeconds"), rules.StabilizationWindowSeconds, 0, maxWindow)
	if rules.SelectPolicy != nil {
		check.OneOf(errs, path.Child("selectPolicy"), *rules.SelectPolicy,
			autoscalingv2.DisabledPolicySelect, autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect)
	}
	if len(rules.Policies) == 0 {
		errs.Required(path.Child("policies"), "")
	}
	for i, policy := range rules.Policies {
		path := path.Child("policies").Index(i)
		check.OneOf(errs, path.Child("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		checkPositive(errs, path.Child("value"), &policy.Value)
		check.Between(errs, path.Child("periodSeconds"), &policy.PeriodSeconds, 1, maxPeriod)
	}
}

// checkMetric looks inside only the first source that is given, in the order that Kubernetes takes them.
func checkMetric(errs *check.Errors, path *field.Path, m *autoscalingv2.MetricSpec) {
	sources := []struct {
		kind  autoscalingv2.MetricSourceType
		name  string
		given bool
		check func(*field.Path)
	}{
		{autoscalingv2.ObjectMetricSourceType, "object", m.Object != nil, func(p *field.Path) { checkObjectMetric(errs, p, m.Object) }},
		{autoscalingv2.ExternalMetricSourceType, "external", m.External != nil, func(p *field.Path) {
			checkExternalMetric(errs, p, m.External)
		}},
		{autoscalingv2.PodsMetricSourceType, "pods", m.Pods != nil, func(p *field.Path) {
			checkNamedMetric(errs, p, m.Pods.Metric, m.Pods.Target, m.Pods.Target.AverageValue)
		}},
		{autoscalingv2.ResourceMetricSourceType, "resource", m.Resource != nil, func(p *field.Path) {
			checkUsage(errs, p, m.Resource.Name, m.Resource.Target)
		}},
		{autoscalingv2.ContainerResourceMetricSourceType, "containerResource", m.ContainerResource != nil, func(p *field.Path) {
			checkContainerMetric(errs, p, m.ContainerResource)
		}},
	}
	var kinds []autoscalingv2.MetricSourceType
	var strays []*field.Path
	given := 0
	for _, source := range sources {
		kinds = append(kinds, source.kind)
		if !source.given {
			if source.kind == m.Type {
				errs.Required(path.Child(source.name), "the type is "+string(m.Type))
			}
			continue
		}
		given++
		if given == 1 {
			source.check(path.Child(source.name))
		}
		if source.kind != m.Type {
			strays = append(strays, path.Child(source.name))
		}
	}
	errs.NotEmpty(path.Child("type"), string(m.Type))
	check.OneOf(errs, path.Child("type"), m.Type, kinds...)
	if given > 1 {
		for _, stray := range strays {
			errs.Forbidden(stray, "a metric has only the source that its type names")
		}
	}
}

// checkNamedMetric requires one of the amounts, which are the target's fields that the source can use.
func checkNamedMetric(
	errs *check.Errors, path *field.Path, metric autoscalingv2.MetricIdentifier,
	target autoscalingv2.MetricTarget, amounts ...*resource.Quantity,
) {
	errs.PathSegment(path.Child("metric", "name"), metric.Name)
	checkTarget(errs, path.Child("target"), target)
	if !slices.ContainsFunc(amounts, func(amount *resource.Quantity) bool { return amount != nil }) {
		errs.Required(path.Child("target", "averageValue"), "the target needs an amount")
	}
}

func checkObjectMetric(errs *check.Errors, path *field.Path, source *autoscalingv2.ObjectMetricSource) {
	checkReference(errs, path.Child("describedObject"), source.DescribedObject)
	checkNamedMetric(errs, path, source.Metric, source.Target, source.Target.Value, source.Target.AverageValue)
}

func checkExternalMetric(errs *check.Errors, path *field.Path, source *autoscalingv2.ExternalMetricSource) {
	checkNamedMetric(errs, path, source.Metric, source.Target, source.Target.Value, source.Target.AverageValue)
	if source.Target.Value != nil && source.Target.AverageValue != nil {
		errs.Forbidden(path.Child("target", "value"), "cannot go with averageValue")
	}
}

func checkContainerMetric(errs *check.Errors, path *field.Path, source *autoscalingv2.ContainerResourceMetricSource) {
	checkUsage(errs, path, source.Name, source.Target)
	if source.Name != "" {
		checkContainerResourceName(errs, path.Child("name"), source.Name)
	}
	if errs.NotEmpty(path.Child("container"), source.Container) {
		errs.DNSLabel(path.Child("container"), source.Container)
	}
}

func checkContainerResourceName(errs *check.Errors, path *field.Path, name corev1.ResourceName) {
	errs.LabelKey(path, string(name))
	switch text := string(name); {
	case name == corev1.ResourceCPU, name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage, quantity.IsExtended(name):
	case strings.HasPrefix(text, corev1.ResourceHugePagesPrefix), strings.Contains(text, corev1.ResourceDefaultNamespacePrefix):
	default:
		errs.Invalid(path, name, "must be a resource that a container can ask for")
	}
}

func checkUsage(errs *check.Errors, path *field.Path, name corev1.ResourceName, target autoscalingv2.MetricTarget) {
	errs.NotEmpty(path.Child("name"), string(name))
	path = path.Child("target")
	checkTarget(errs, path, target)
	switch {
	case target.AverageUtilization == nil && target.AverageValue == nil:
		errs.Required(path.Child("averageUtilization"), "the target needs this or averageValue")
	case target.AverageUtilization != nil && target.AverageValue != nil:
		errs.Forbidden(path.Child("averageValue"), "cannot go with averageUtilization")
	}
}

func checkTarget(errs *check.Errors, path *field.Path, target autoscalingv2.MetricTarget) {
	errs.NotEmpty(path.Child("type"), string(target.Type))
	switch target.Type {
	case autoscalingv2.UtilizationMetricType, autoscalingv2.ValueMetricType, autoscalingv2.AverageValueMetricType:
	default:
		errs.Invalid(path.Child("type"), target.Type, "must be Utilization, Value or AverageValue")
	}
	checkAmount := func(name string, amount *resource.Quantity) {
		if amount != nil && amount.Sign() <= 0 {
			errs.Invalid(path.Child(name), amount.String(), "must be more than zero")
		}
	}
	checkAmount("value", target.Value)
	checkAmount("averageValue", target.AverageValue)
	checkPositive(errs, path.Child("averageUtilization"), target.AverageUtilization)
}
