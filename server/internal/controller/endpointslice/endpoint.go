package endpointslice

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/server/internal/controller/internal/backends"
)

// endpoint is a discoveryv1.Endpoint in a form that is cheap to make and to compare.
type endpoint struct {
	pod                               types.UID
	name, ip, hostname, node, zone    string
	zoneHint, nodeHint                string
	isReady, isServing, isTerminating bool
}

func newEndpoint(service *corev1.Service, pod *backends.Backend, family corev1.IPFamily, zone string) endpoint {
	e := endpoint{
		pod: pod.UID, name: pod.Name, ip: pod.IP(family), hostname: pod.Hostname, node: pod.Node, zone: zone,
		isReady:   service.Spec.PublishNotReadyAddresses || pod.IsReady && !pod.IsTerminating,
		isServing: pod.IsReady, isTerminating: pod.IsTerminating,
	}
	if preference := ptr.Deref(service.Spec.TrafficDistribution, ""); preference != "" && e.isReady {
		e.zoneHint = zone
		if preference == corev1.ServiceTrafficDistributionPreferSameNode {
			e.nodeHint = pod.Node
		}
	}
	return e
}

func (e endpoint) toAPI(namespace string) discoveryv1.Endpoint {
	api := discoveryv1.Endpoint{
		Addresses:  []string{e.ip},
		TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: e.name, UID: e.pod},
		Hostname:   backends.Optional(e.hostname),
		NodeName:   backends.Optional(e.node),
		Zone:       backends.Optional(e.zone),
		Conditions: discoveryv1.EndpointConditions{Ready: &e.isReady, Serving: &e.isServing, Terminating: &e.isTerminating},
	}
	if e.zoneHint+e.nodeHint != "" {
		api.Hints = new(discoveryv1.EndpointHints)
	}
	if e.zoneHint != "" {
		api.Hints.ForZones = []discoveryv1.ForZone{{Name: e.zoneHint}}
	}
	if e.nodeHint != "" {
		api.Hints.ForNodes = []discoveryv1.ForNode{{Name: e.nodeHint}}
	}
	return api
}

// fromAPI is the reverse of toAPI. It reports false for an endpoint that toAPI could not have made, as after an edit by hand.
func fromAPI(api *discoveryv1.Endpoint, namespace string) (e endpoint, isExact bool) {
	pod, hints := ptr.Deref(api.TargetRef, corev1.ObjectReference{}), ptr.Deref(api.Hints, discoveryv1.EndpointHints{})
	e = endpoint{
		pod: pod.UID, name: pod.Name,
		hostname: ptr.Deref(api.Hostname, ""), node: ptr.Deref(api.NodeName, ""), zone: ptr.Deref(api.Zone, ""),
		isReady:       ptr.Deref(api.Conditions.Ready, false),
		isServing:     ptr.Deref(api.Conditions.Serving, false),
		isTerminating: ptr.Deref(api.Conditions.Terminating, false),
	}
	if len(api.Addresses) > 0 {
		e.ip = api.Addresses[0]
	}
	if len(hints.ForZones) > 0 {
		e.zoneHint = hints.ForZones[0].Name
	}
	if len(hints.ForNodes) > 0 {
		e.nodeHint = hints.ForNodes[0].Name
	}
	return e, reflect.DeepEqual(e.toAPI(namespace), *api)
}
