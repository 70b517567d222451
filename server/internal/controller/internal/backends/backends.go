package backends

import (
	"encoding/binary"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/cache"
)

// Backend is a Pod as one Service sees it.
type Backend struct {
	*Pod
	Name     string
	Hostname string
	// Ports is the same pointer for all backends of the Service that have the same ports.
	Ports *Ports
}

// Ports are the ports of a Service with the numbers that they have on some Pods.
type Ports struct {
	List []corev1.EndpointPort
	// Key is PortsKey of the list.
	Key string
}

// PortsKey returns text that is equal for equal lists of ports.
func PortsKey(ports ...corev1.EndpointPort) string {
	var key []byte
	for _, port := range ports {
		key = fmt.Append(key, port.Name, " ", port.Port, " ", port.Protocol, " ", ptr.Deref(port.AppProtocol, ""), ",")
	}
	return string(key)
}

func backendsOf(service *corev1.Service, pods []cache.Item[Pod]) []Backend {
	backends := make([]Backend, len(pods))
	portsByNumbers := map[string]*Ports{}
	var numbers []byte
	for i, pod := range pods {
		numbers = numbers[:0]
		for j := range service.Spec.Ports {
			numbers = binary.AppendVarint(numbers, int64(pod.Value.targetOf(&service.Spec.Ports[j])))
		}
		ports := portsByNumbers[string(numbers)]
		if ports == nil {
			ports = resolvePorts(service, pod.Value)
			portsByNumbers[string(numbers)] = ports
		}
		backends[i] = Backend{Pod: pod.Value, Name: pod.Name, Ports: ports}
		if pod.Value.subdomain == service.Name {
			backends[i].Hostname = pod.Value.hostname
		}
	}
	return backends
}

func resolvePorts(service *corev1.Service, pod *Pod) *Ports {
	var list []corev1.EndpointPort
	for _, port := range service.Spec.Ports {
		if number := pod.targetOf(&port); number != 0 {
			list = append(list, corev1.EndpointPort{Name: port.Name, Port: number, Protocol: port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return &Ports{List: list, Key: PortsKey(list...)}
}

// Labels returns a Service's labels as its Endpoints and EndpointSlices have them, with some more.
func Labels(service *corev1.Service, more labels.Set) labels.Set {
	all := labels.Merge(service.Labels, more)
	delete(all, corev1.IsHeadlessService)
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		all[corev1.IsHeadlessService] = ""
	}
	return all
}

// Optional returns nil for empty text.
func Optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
