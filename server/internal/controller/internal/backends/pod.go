package backends

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/sqlstore"
)

// Pod is what Endpoints and EndpointSlices need to know of a Pod.
type Pod struct {
	UID                    types.UID
	Node                   string
	IsReady, IsTerminating bool

	labels              sqlstore.Attributes
	ipv4, ipv6          string
	hostname, subdomain string
	namedPorts          []namedPort
}

type namedPort struct {
	name     string
	protocol corev1.Protocol
	number   int32
}

// newPod returns nil for a Pod that has no usable address, or has ended.
func newPod(pod *corev1.Pod) *Pod {
	p := &Pod{
		UID: pod.UID, Node: pod.Spec.NodeName, IsTerminating: pod.DeletionTimestamp != nil,
		IsReady: slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
		hostname: pod.Spec.Hostname, subdomain: pod.Spec.Subdomain,
	}
	for _, given := range pod.Status.PodIPs {
		p.addIP(given.IP)
	}
	p.addIP(pod.Status.PodIP)
	if p.ipv4+p.ipv6 == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	p.labels = sqlstore.NewAttributes(pod.Labels)
	for i := range pod.Spec.Containers {
		p.addPorts(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			p.addPorts(container) // a sidecar
		}
	}
	return p
}

// addIP leaves out an address that no endpoint may have, so that one odd Pod does not hold up the others.
func (p *Pod) addIP(text string) {
	ip, _ := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	switch ip = ip.Unmap(); {
	case !ip.IsGlobalUnicast():
	case ip.Is4():
		p.ipv4 = ip.String()
	default:
		p.ipv6 = ip.String()
	}
}

func (p *Pod) addPorts(container *corev1.Container) {
	for _, port := range container.Ports {
		if port.Name != "" {
			p.namedPorts = append(p.namedPorts, namedPort{port.Name, port.Protocol, port.ContainerPort})
		}
	}
}

// IP returns the Pod's address of a family, or "".
func (p *Pod) IP(family corev1.IPFamily) string {
	if family == corev1.IPv4Protocol {
		return p.ipv4
	}
	return p.ipv6
}

// targetOf returns the number that a Service's port goes to, or 0 if its target is a name that the Pod does not have.
func (p *Pod) targetOf(port *corev1.ServicePort) int32 {
	if port.TargetPort.Type != intstr.String {
		return port.TargetPort.IntVal
	}
	for _, named := range p.namedPorts {
		if named.name == port.TargetPort.StrVal && named.protocol == port.Protocol {
			return named.number
		}
	}
	return 0
}
