package services

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// keepAllocated fills in what the server chose earlier, so that the same manifest can be sent twice.
func keepAllocated(s, old *corev1.Service) {
	spec, was := &s.Spec, &old.Spec
	if !isExternalName(s) {
		define.OrValue(&spec.ClusterIP, was.ClusterIP)
		define.OrValue(&spec.IPFamilyPolicy, was.IPFamilyPolicy)
		if len(spec.IPFamilies) == 0 {
			spec.IPFamilies = slices.Clone(was.IPFamilies)
		}
	}
	// clusterIP is the older spelling of clusterIPs[0]. The list follows it unless the client edited the list.
	if len(spec.ClusterIPs) == 0 || slices.Equal(spec.ClusterIPs, was.ClusterIPs) {
		switch spec.ClusterIP {
		case was.ClusterIP:
			spec.ClusterIPs = slices.Clone(was.ClusterIPs)
		case "":
			spec.ClusterIPs = nil
		default:
			spec.ClusterIPs = []string{spec.ClusterIP}
		}
	}
	if hasHealthCheck(s) {
		define.OrValue(&spec.HealthCheckNodePort, was.HealthCheckNodePort)
	}
	if picksNodePorts(s) && picksNodePorts(old) {
		asked, byName := nodePortsOf(s), map[string]int32{}
		for _, port := range was.Ports {
			if !asked.Has(port.NodePort) {
				byName[port.Name] = port.NodePort
			}
		}
		for i, port := range spec.Ports {
			define.OrValue(&spec.Ports[i].NodePort, byName[port.Name])
		}
	}
}

// nodePortsOf returns the node ports in a Service's list of ports.
func nodePortsOf(s *corev1.Service) sets.Set[int32] {
	ports := sets.New[int32]()
	for _, port := range s.Spec.Ports {
		ports.Insert(port.NodePort)
	}
	return ports.Delete(0)
}

// dropFieldsOfOldType clears the fields that the old type needed and the new one forbids.
// One that the same update changes is left for validation to refuse.
func dropFieldsOfOldType(s, old *corev1.Service) {
	spec, was := &s.Spec, &old.Spec
	if isExternalName(s) {
		if spec.ClusterIP == was.ClusterIP && slices.Equal(spec.ClusterIPs, was.ClusterIPs) {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		if slices.Equal(spec.IPFamilies, was.IPFamilies) {
			spec.IPFamilies = nil
		}
		dropIfSame(&spec.IPFamilyPolicy, was.IPFamilyPolicy)
	}
	if hasNodePorts(old) && !hasNodePorts(s) && nodePortsOf(old).IsSuperset(nodePortsOf(s)) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if !hasHealthCheck(s) && spec.HealthCheckNodePort == was.HealthCheckNodePort {
		spec.HealthCheckNodePort = 0
	}
	if !takesExternalTraffic(s) && spec.ExternalTrafficPolicy == was.ExternalTrafficPolicy {
		spec.ExternalTrafficPolicy = ""
	}
	if !isLoadBalancer(s) {
		dropIfSame(&spec.AllocateLoadBalancerNodePorts, was.AllocateLoadBalancerNodePorts)
		dropIfSame(&spec.LoadBalancerClass, was.LoadBalancerClass)
		s.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

func dropIfSame[T comparable](value **T, old *T) {
	if ptr.Equal(*value, old) {
		*value = nil
	}
}

func validateServiceUpdate(s, old *corev1.Service) field.ErrorList {
	var errs check.Errors
	spec, was, path := &s.Spec, &old.Spec, field.NewPath("spec")
	if isLoadBalancer(s) && isLoadBalancer(old) {
		errs.Immutable(path.Child("loadBalancerClass"), spec.LoadBalancerClass, was.LoadBalancerClass)
	}
	if hasHealthCheck(s) && hasHealthCheck(old) {
		errs.Unchanged(path.Child("healthCheckNodePort"), spec.HealthCheckNodePort,
			was.HealthCheckNodePort, "cannot change while it is in use")
	}
	if isExternalName(s) {
		return errs.List()
	}
	// A second address may come and go, but none may be replaced.
	for i := range min(len(spec.ClusterIPs), len(was.ClusterIPs)) {
		errs.Immutable(path.Child("clusterIPs").Index(i), spec.ClusterIPs[i], was.ClusterIPs[i])
	}
	if !isHeadless(s) && !isHeadless(old) && len(spec.IPFamilies) > 0 && len(was.IPFamilies) > 0 {
		errs.Immutable(path.Child("ipFamilies").Index(0), spec.IPFamilies[0], was.IPFamilies[0])
	}
	return errs.List()
}
