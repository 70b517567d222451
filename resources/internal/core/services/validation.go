package services

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

const onlyForLoadBalancers = "is only for Services of type LoadBalancer"

func internalTrafficPolicies() []corev1.ServiceInternalTrafficPolicy {
	return []corev1.ServiceInternalTrafficPolicy{corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal}
}

// validateService does not check addresses and families. Allocation has done that, since it needs them to be valid.
func validateService(s *corev1.Service) field.ErrorList {
	var errs check.Errors
	spec, path := &s.Spec, field.NewPath("spec")
	check.OneOf(&errs, path.Child("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	if isExternalName(s) {
		checkExternalName(&errs, path, spec)
	}
	if hasNodePorts(s) && isHeadless(s) {
		errs.Invalid(path.Child("clusterIPs").Index(0), spec.ClusterIP, "a Service of type "+string(spec.Type)+" needs an address")
	}
	errs.Labels(path.Child("selector"), spec.Selector)
	for i, ip := range spec.ExternalIPs {
		errs.EndpointIP(path.Child("externalIPs").Index(i), ip)
	}
	checkServicePorts(&errs, path.Child("ports"), s)
	checkRouting(&errs, path, s)
	checkExternalTraffic(&errs, path, s)
	checkLoadBalancer(&errs, path, s)
	checkSourceRanges(&errs, s)
	checkLoadBalancerStatus(&errs, s)
	return errs.List()
}

func checkExternalName(errs *check.Errors, path *field.Path, spec *corev1.ServiceSpec) {
	const why = "a Service of type ExternalName has no address"
	if len(spec.ClusterIPs) > 0 {
		errs.Forbidden(path.Child("clusterIPs"), why)
	}
	if len(spec.IPFamilies) > 0 {
		errs.Forbidden(path.Child("ipFamilies"), why)
	}
	if spec.IPFamilyPolicy != nil {
		errs.Forbidden(path.Child("ipFamilyPolicy"), why)
	}
	if name := strings.TrimSuffix(spec.ExternalName, "."); errs.NotEmpty(path.Child("externalName"), name) {
		errs.DNSSubdomain(path.Child("externalName"), name)
	}
}

func checkServicePorts(errs *check.Errors, path *field.Path, s *corev1.Service) {
	ports := s.Spec.Ports
	if len(ports) == 0 && !isHeadless(s) && !isExternalName(s) {
		errs.Required(path, "")
	}
	names, numbers, nodePorts := sets.New[string](), sets.New[string](), sets.New[string]()
	for i, port := range ports {
		path := path.Index(i)
		checkNamedPort(errs, path, corev1.EndpointPort{
			Name: port.Name, Port: port.Port, Protocol: port.Protocol, AppProtocol: port.AppProtocol,
		}, len(ports))
		errs.PortOrName(path.Child("targetPort"), port.TargetPort)
		if port.Name != "" {
			check.Unique(errs, path.Child("name"), names, port.Name)
		}
		check.Unique(errs, path, numbers, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
		if port.NodePort == 0 {
			continue
		}
		check.Unique(errs, path.Child("nodePort"), nodePorts, fmt.Sprintf("%d/%s", port.NodePort, port.Protocol))
		if s.Spec.Type == corev1.ServiceTypeClusterIP {
			errs.Forbidden(path.Child("nodePort"), "is not for Services of type ClusterIP")
		}
	}
}

// checkRouting covers the fields that choose among a Service's endpoints.
func checkRouting(errs *check.Errors, path *field.Path, s *corev1.Service) {
	const day = 24 * 60 * 60
	spec := &s.Spec
	check.OneOf(errs, path.Child("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	config := spec.SessionAffinityConfig
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP && config != nil && config.ClientIP != nil {
		check.Between(errs, path.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), config.ClientIP.TimeoutSeconds, 1, day)
	}
	if policy := spec.InternalTrafficPolicy; policy != nil {
		check.OneOf(errs, path.Child("internalTrafficPolicy"), *policy, internalTrafficPolicies()...)
	}
	if preference := spec.TrafficDistribution; preference != nil {
		check.OneOf(errs, path.Child("trafficDistribution"), *preference,
			"PreferClose", corev1.ServiceTrafficDistributionPreferSameZone, corev1.ServiceTrafficDistributionPreferSameNode)
	}
	mode, hasMode := s.Annotations[corev1.AnnotationTopologyMode]
	if hints, hasHints := s.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]; hasMode && hasHints && mode != hints {
		errs.Invalid(field.NewPath("metadata", "annotations").Key(corev1.AnnotationTopologyMode), mode,
			"must agree with "+corev1.DeprecatedAnnotationTopologyAwareHints)
	}
}

func checkExternalTraffic(errs *check.Errors, path *field.Path, s *corev1.Service) {
	if path, policy := path.Child("externalTrafficPolicy"), s.Spec.ExternalTrafficPolicy; takesExternalTraffic(s) {
		check.OneOf(errs, path, policy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else if policy != "" {
		errs.Invalid(path, policy, "is only for Services with node ports, a load balancer or external IPs")
	}
	if path, port := path.Child("healthCheckNodePort"), s.Spec.HealthCheckNodePort; hasHealthCheck(s) {
		errs.Port(path, port)
	} else if port != 0 {
		errs.Invalid(path, port, onlyForLoadBalancers+" whose externalTrafficPolicy is Local")
	}
}

func checkLoadBalancer(errs *check.Errors, path *field.Path, s *corev1.Service) {
	if s.Spec.AllocateLoadBalancerNodePorts != nil && !isLoadBalancer(s) {
		errs.Forbidden(path.Child("allocateLoadBalancerNodePorts"), onlyForLoadBalancers)
	}
	if class := s.Spec.LoadBalancerClass; class != nil && isLoadBalancer(s) {
		errs.LabelKey(path.Child("loadBalancerClass"), *class)
	} else if class != nil {
		errs.Forbidden(path.Child("loadBalancerClass"), onlyForLoadBalancers)
	}
}

// checkSourceRanges reads the annotation only if the field is empty, as load balancers do.
func checkSourceRanges(errs *check.Errors, s *corev1.Service) {
	path := field.NewPath("spec", "LoadBalancerSourceRanges") // Kubernetes reports it with the capital.
	for i, cidr := range s.Spec.LoadBalancerSourceRanges {
		errs.CIDR(path.Index(i), strings.TrimSpace(cidr))
	}
	if len(s.Spec.LoadBalancerSourceRanges) == 0 {
		list, annotated := s.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]
		if !annotated {
			return
		}
		path = field.NewPath("metadata", "annotations").Key(corev1.AnnotationLoadBalancerSourceRangesKey)
		if strings.TrimSpace(list) != "" {
			for cidr := range strings.SplitSeq(list, ",") {
				if !errs.CIDR(path, strings.TrimSpace(cidr)).IsValid() {
					break
				}
			}
		}
	}
	if !isLoadBalancer(s) {
		errs.Forbidden(path, onlyForLoadBalancers)
	}
}

func checkLoadBalancerStatus(errs *check.Errors, s *corev1.Service) {
	points, path := s.Status.LoadBalancer.Ingress, field.NewPath("status", "loadBalancer", "ingress")
	if len(points) > 0 && !isLoadBalancer(s) {
		errs.Forbidden(path, onlyForLoadBalancers)
		return
	}
	for i, point := range points {
		errs.LoadBalancerAddress(path.Index(i), point.IP, point.Hostname)
		switch path := path.Index(i).Child("ipMode"); {
		case point.IPMode == nil && point.IP != "":
			errs.Required(path, "an ip needs an ipMode")
		case point.IPMode == nil:
		case point.IP == "":
			errs.Forbidden(path, "needs an ip")
		default:
			check.OneOf(errs, path, *point.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		}
	}
}

func loadBalancerWarnings(s, _ *corev1.Service) (warnings []string) {
	for i, point := range s.Status.LoadBalancer.Ingress {
		warnings = append(warnings, check.IPWarnings(field.NewPath("status", "loadBalancer", "ingress").Index(i).Child("ip"), point.IP)...)
	}
	return warnings
}

func serviceWarnings(s, _ *corev1.Service) (warnings []string) {
	spec, path := &s.Spec, field.NewPath("spec")
	if _, ok := s.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]; ok {
		warnings = append(warnings,
			"the annotation "+corev1.DeprecatedAnnotationTopologyAwareHints+" is deprecated: use "+corev1.AnnotationTopologyMode)
	}
	for i, ip := range spec.ClusterIPs {
		warnings = append(warnings, check.IPWarnings(path.Child("clusterIPs").Index(i), ip)...)
	}
	for i, ip := range spec.ExternalIPs {
		warnings = append(warnings, check.IPWarnings(path.Child("externalIPs").Index(i), ip)...)
	}
	warnings = append(warnings, check.IPWarnings(path.Child("loadBalancerIP"), spec.LoadBalancerIP)...)
	for i, cidr := range spec.LoadBalancerSourceRanges {
		warnings = append(warnings,
			validation.GetWarningsForCIDR(path.Child("loadBalancerSourceRanges").Index(i), strings.TrimSpace(cidr))...)
	}
	for _, rule := range []struct {
		broken  bool
		warning string
	}{
		{isHeadless(s) && spec.LoadBalancerIP != "", "spec.loadBalancerIP: has no effect on a headless Service"},
		{isHeadless(s) && len(spec.ExternalIPs) > 0, "spec.externalIPs: has no effect on a headless Service"},
		{isHeadless(s) && spec.SessionAffinity != corev1.ServiceAffinityNone, "spec.sessionAffinity: has no effect on a headless Service"},
		{isExternalName(s) && len(spec.ExternalIPs) > 0, "spec.externalIPs: has no effect on a Service of type ExternalName"},
		{!isExternalName(s) && spec.ExternalName != "", "spec.externalName: has no effect unless the type is ExternalName"},
	} {
		if rule.broken {
			warnings = append(warnings, rule.warning)
		}
	}
	return warnings
}
