package endpointslice

import (
	"hash/maphash"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/internal/backends"
	"github.com/coracle/coracle/sqlstore"
)

// summary is enough of a stored slice to plan with, and to tell whether it has to be written.
type summary struct {
	service, resourceVersion string
	pods                     []types.UID // of the endpoints, in order
	content
}

// content is equal for a stored slice and a planned one if writing the plan would change nothing.
type content struct {
	metadata
	addressType discoveryv1.AddressType
	ports       string // see backends.PortsKey
	endpoints   uint64 // the sum of their hashes
	// hasForeignData is set if somebody has put something into an endpoint that the controller never does.
	hasForeignData bool
}

type metadata struct {
	labels sqlstore.Attributes
	// owner is empty unless the slice has just the one reference that ownerReferences returns.
	owner types.UID
}

// summarize returns nil for a slice that does not say which Service it is for.
func summarize(seed maphash.Seed, slice *discoveryv1.EndpointSlice) *summary {
	s := &summary{service: slice.Labels[discoveryv1.LabelServiceName], resourceVersion: slice.ResourceVersion}
	if s.service == "" {
		return nil
	}
	s.labels, s.addressType = sqlstore.NewAttributes(slice.Labels), slice.AddressType
	if owners := slice.OwnerReferences; len(owners) == 1 && reflect.DeepEqual(owners, ownerReferences(s.service, owners[0].UID)) {
		s.owner = owners[0].UID
	}
	for _, port := range slice.Ports {
		s.ports += backends.PortsKey(corev1.EndpointPort{
			Name: ptr.Deref(port.Name, ""), Port: ptr.Deref(port.Port, 0), Protocol: ptr.Deref(port.Protocol, ""),
			AppProtocol: port.AppProtocol,
		})
	}
	s.pods = make([]types.UID, len(slice.Endpoints))
	for i := range slice.Endpoints {
		e, isExact := fromAPI(&slice.Endpoints[i], slice.Namespace)
		s.pods[i] = e.pod
		s.endpoints += maphash.Comparable(seed, e)
		s.hasForeignData = s.hasForeignData || !isExact
	}
	return s
}

func labelsFor(service *corev1.Service) labels.Set {
	own := labels.Set{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: resources.ServerName}
	return backends.Labels(service, own)
}

func ownerReferences(service string, uid types.UID) []metav1.OwnerReference {
	owner := &metav1.ObjectMeta{Name: service, UID: uid}
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("Service"))}
}

func metadataFor(service *corev1.Service) metadata {
	return metadata{labels: sqlstore.NewAttributes(labelsFor(service)), owner: service.UID}
}

func (p *plannedSlice) content(seed maphash.Seed, m metadata) content {
	c := content{metadata: m, addressType: p.group.addressType, ports: p.group.ports.Key}
	for _, e := range p.endpoints {
		c.endpoints += maphash.Comparable(seed, *e)
	}
	return c
}

// writeTo sets the fields that the controller owns.
func (p *plannedSlice) writeTo(slice *discoveryv1.EndpointSlice, service *corev1.Service) {
	slice.Labels, slice.OwnerReferences = labelsFor(service), ownerReferences(service.Name, service.UID)
	slice.AddressType, slice.Ports, slice.Endpoints = p.group.addressType, nil, nil
	for _, port := range p.group.ports.List {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{
			Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol,
		})
	}
	for _, e := range p.endpoints {
		slice.Endpoints = append(slice.Endpoints, e.toAPI(service.Namespace))
	}
}
