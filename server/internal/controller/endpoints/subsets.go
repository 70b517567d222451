package endpoints

import (
	"hash/maphash"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/internal/backends"
)

// maxAddresses is Kubernetes' limit. EndpointSlices have none.
const maxAddresses = 1000

// endpointsFor returns the Endpoints that a Service should have. If it has too many Pods, the ready ones come first.
func endpointsFor(service *corev1.Service, pods []backends.Backend) *corev1.Endpoints {
	family, publishesAll := service.Spec.IPFamilies[0], service.Spec.PublishNotReadyAddresses
	var ready, notReady []*backends.Backend
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.IP(family) == "", pod.IsTerminating && !publishesAll, len(pod.Ports.List) == 0 && len(service.Spec.Ports) > 0:
		case pod.IsReady || publishesAll:
			ready = append(ready, pod)
		default:
			notReady = append(notReady, pod)
		}
	}
	byName := func(a, b *backends.Backend) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(ready, byName)
	slices.SortFunc(notReady, byName)

	e := &corev1.Endpoints{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: service.Name,
			Labels: backends.Labels(service, labels.Set{managedByLabel: resources.ServerName}),
		},
	}
	subsetOf := map[*backends.Ports]int{}
	for i, pod := range slices.Concat(ready, notReady) {
		if i == maxAddresses {
			e.Annotations = map[string]string{corev1.EndpointsOverCapacity: "truncated"}
			break
		}
		if _, exists := subsetOf[pod.Ports]; !exists {
			subsetOf[pod.Ports] = len(e.Subsets)
			e.Subsets = append(e.Subsets, corev1.EndpointSubset{Ports: pod.Ports.List})
		}
		address := corev1.EndpointAddress{
			IP: pod.IP(family), Hostname: pod.Hostname, NodeName: backends.Optional(pod.Node),
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: service.Namespace, Name: pod.Name, UID: pod.UID},
		}
		if subset := &e.Subsets[subsetOf[pod.Ports]]; i < len(ready) {
			subset.Addresses = append(subset.Addresses, address)
		} else {
			subset.NotReadyAddresses = append(subset.NotReadyAddresses, address)
		}
	}
	return e
}

// route is one port of one address.
type route struct {
	ip, hostname, node, port string
	pod                      corev1.ObjectReference
	isReady                  bool
}

// hashRoutes returns the same number for subsets with the same routes, however those are grouped and ordered.
func hashRoutes(seed maphash.Seed, subsets []corev1.EndpointSubset) (sum uint64) {
	for _, subset := range subsets {
		ports := make([]string, max(len(subset.Ports), 1)) // the addresses of a headless Service need no port
		for i, port := range subset.Ports {
			ports[i] = backends.PortsKey(port)
		}
		for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			r := route{
				ip: address.IP, hostname: address.Hostname, node: ptr.Deref(address.NodeName, ""),
				pod: ptr.Deref(address.TargetRef, corev1.ObjectReference{}), isReady: i < len(subset.Addresses),
			}
			for _, r.port = range ports {
				sum += maphash.Comparable(seed, r)
			}
		}
	}
	return sum
}
