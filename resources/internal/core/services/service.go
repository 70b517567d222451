package services

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/resources/internal/define"
)

// Ranges are what Services are allocated from.
type Ranges struct {
	// ClusterIPs has one range, or one of each family. The first is the default.
	ClusterIPs                  []netip.Prefix
	FirstNodePort, LastNodePort int32
}

// Services defines Service.
func Services(ranges Ranges) *define.Erased {
	type T = *corev1.Service
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Service", Plural: "services",
			AlsoDeletes: []schema.GroupResource{corev1.Resource("endpoints")},
			ShortNames:  []string{"svc"},
			Categories:  []string{"all"}, Namespaced: true, ValidName: apivalidation.NameIsDNS1035Label,
			CreateOnUpdate: true, DeleteReturnsObject: true,
		},
		Default:       defaultService,
		BeginWrite:    ranges.allocate,
		PrepareCreate: func(s T) { s.Status = corev1.ServiceStatus{} },
		Validate:      validateService,
		Warn:          serviceWarnings,
		Update:        define.Update[T]{ResetFields: []string{"status"}, Prepare: dropFieldsOfOldType, Validate: validateServiceUpdate},
		Subresources: []define.Subresource[T]{
			{Name: "status", Update: define.Update[T]{ResetFields: []string{"spec"}, Warn: loadBalancerWarnings}},
		},
		UniqueKeys: uniqueKeys,
		Fields: func(s T) map[string]string {
			return map[string]string{"spec.clusterIP": s.Spec.ClusterIP, "spec.type": string(s.Spec.Type)}
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Type", "How the service is reached.", func(s T) string { return string(s.Spec.Type) }),
			define.NewColumn("Cluster-IP", "Its first address in the cluster.", func(s T) string {
				return cmp.Or(s.Spec.ClusterIP, "<none>")
			}),
			define.NewColumn("External-IP", "Its addresses or names outside the cluster.", externalAddresses),
			define.NewColumn("Port(s)", "Its ports, with their node ports and protocols.", summarizeServicePorts),
			define.AgeColumn[T](),
			define.NewColumn("Selector", "The labels of its pods.", func(s T) string {
				return labels.FormatLabels(s.Spec.Selector)
			}).Wide(),
		},
	}.Erase()
}

func isExternalName(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeExternalName }
func isLoadBalancer(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeLoadBalancer }
func isHeadless(s *corev1.Service) bool     { return s.Spec.ClusterIP == corev1.ClusterIPNone }

func hasNodePorts(s *corev1.Service) bool {
	return s.Spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(s)
}

// picksNodePorts reports whether a port that names no node port gets one.
func picksNodePorts(s *corev1.Service) bool {
	wanted := s.Spec.AllocateLoadBalancerNodePorts
	return hasNodePorts(s) && (!isLoadBalancer(s) || wanted == nil || *wanted)
}

func hasHealthCheck(s *corev1.Service) bool {
	return isLoadBalancer(s) && s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func takesExternalTraffic(s *corev1.Service) bool {
	return hasNodePorts(s) || s.Spec.Type == corev1.ServiceTypeClusterIP && len(s.Spec.ExternalIPs) > 0
}

func defaultService(s *corev1.Service) {
	spec := &s.Spec
	define.OrValue(&spec.Type, corev1.ServiceTypeClusterIP)
	define.OrValue(&spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		define.OrPointer(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		define.OrPointer(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		define.OrPointer(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		define.OrValue(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if takesExternalTraffic(s) {
		define.OrValue(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if !isExternalName(s) {
		define.OrPointer(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if isLoadBalancer(s) {
		define.OrPointer(&spec.AllocateLoadBalancerNodePorts, true)
		for i := range s.Status.LoadBalancer.Ingress {
			if point := &s.Status.LoadBalancer.Ingress[i]; point.IP != "" {
				define.OrPointer(&point.IPMode, corev1.LoadBalancerIPModeVIP)
			}
		}
	}
}

func externalAddresses(s *corev1.Service) string {
	if isExternalName(s) {
		return s.Spec.ExternalName
	}
	var balancers []string
	for _, point := range s.Status.LoadBalancer.Ingress {
		if address := cmp.Or(point.IP, point.Hostname); address != "" {
			balancers = append(balancers, address)
		}
	}
	slices.Sort(balancers)
	all := strings.Join(append(slices.Compact(balancers), s.Spec.ExternalIPs...), ",")
	if isLoadBalancer(s) {
		return cmp.Or(all, "<pending>")
	}
	return cmp.Or(all, "<none>")
}

func summarizeServicePorts(s *corev1.Service) string {
	var ports []string
	for _, port := range s.Spec.Ports {
		if port.NodePort > 0 {
			ports = append(ports, fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol))
		} else {
			ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
		}
	}
	return cmp.Or(strings.Join(ports, ","), "<none>")
}
