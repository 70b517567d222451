package controller

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/sqlstore"
)

const (
	endpointsManagerLabel = "endpoints.kubernetes.io/managed-by"
	stockEndpointsManager = "endpoint-controller"
	// mostAddresses is Kubernetes' limit. EndpointSlices have none.
	mostAddresses = 1000
)

func endpointsOf(service sqlstore.Key) sqlstore.Key {
	service.Resource = storedEndpoints
	return service
}

// endpointsToRepair leaves out what the stock controller has written, so that no write of its own is answered by another.
func endpointsToRepair(service sqlstore.Key) sqlstore.Selection {
	notStock, _ := labels.NewRequirement(endpointsManagerLabel, selection.NotEquals, []string{stockEndpointsManager}) // the constants are valid
	repaired := only(endpointsOf(service))
	repaired.Labels = labels.NewSelector().Add(*notStock)
	return repaired
}

func (s *Set) writeEndpoints(ctx context.Context, service *corev1.Service, backends []backend) error {
	request := s.request(sqlstore.Key{Resource: storedEndpoints, Namespace: service.Namespace, Name: service.Name})
	wantedLabels := labelsFor(service, map[string]string{endpointsManagerLabel: managerName})
	subsets, isTruncated := subsetsOf(service, backends)

	next := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: service.Name}}
	write := s.Registry.Create
	if obj, err := s.Registry.Read(ctx, request); err == nil {
		next, write = obj.(*corev1.Endpoints), s.Registry.Update
		// Neither the order nor the writer's name is a reason to write, so the stock controller's work is left as it is.
		if maps.Equal(labels.Merge(next.Labels, labels.Set{endpointsManagerLabel: managerName}), wantedLabels) && flatten(next.Subsets).Equal(flatten(subsets)) {
			return nil
		}
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	next.Labels, next.Subsets = wantedLabels, subsets
	delete(next.Annotations, corev1.EndpointsLastChangeTriggerTime)
	if delete(next.Annotations, corev1.EndpointsOverCapacity); isTruncated {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, corev1.EndpointsOverCapacity, "truncated")
	}
	_, err := write(ctx, request, next)
	return err
}

// subsetsOf groups the pods by their ports. If there are too many, the ready ones come first.
func subsetsOf(service *corev1.Service, backends []backend) (subsets []corev1.EndpointSubset, isTruncated bool) {
	indexes, count := map[string]int{}, 0
	publishesAll := service.Spec.PublishNotReadyAddresses
	for _, wantReady := range []bool{true, false} {
		for _, b := range backends {
			ip := b.ips[service.Spec.IPFamilies[0]]
			if ip == "" || b.isTerminating && !publishesAll || len(b.ports) == 0 && len(service.Spec.Ports) > 0 || wantReady != (b.isServing || publishesAll) {
				continue
			}
			if count++; count > mostAddresses {
				return subsets, true
			}
			i, isKnown := indexes[portsKey(b.ports)]
			if !isKnown {
				i, indexes[portsKey(b.ports)] = len(subsets), len(subsets)
				subsets = append(subsets, corev1.EndpointSubset{Ports: b.ports})
			}
			addresses := &subsets[i].NotReadyAddresses
			if wantReady {
				addresses = &subsets[i].Addresses
			}
			*addresses = append(*addresses, corev1.EndpointAddress{IP: ip, Hostname: b.hostname, NodeName: optional(b.node), TargetRef: &b.pod})
		}
	}
	return subsets, false
}

func portsKey(ports []corev1.EndpointPort) string {
	var key []byte
	for _, port := range ports {
		key = fmt.Append(key, port.Name, " ", port.Port, " ", port.Protocol, " ", ptr.Deref(port.AppProtocol, ""), ",")
	}
	return string(key)
}

// route is one way to one pod.
type route struct {
	ip, hostname, node, port string
	pod                      corev1.ObjectReference
	isReady                  bool
}

func flatten(subsets []corev1.EndpointSubset) sets.Set[route] {
	routes := sets.New[route]()
	for _, subset := range subsets {
		ports := []string{""}
		for i := range subset.Ports {
			ports = append(ports, portsKey(subset.Ports[i:i+1]))
		}
		for isReady, addresses := range map[bool][]corev1.EndpointAddress{true: subset.Addresses, false: subset.NotReadyAddresses} {
			for _, a := range addresses {
				for _, port := range ports {
					routes.Insert(route{a.IP, a.Hostname, ptr.Deref(a.NodeName, ""), port, ptr.Deref(a.TargetRef, corev1.ObjectReference{}), isReady})
				}
			}
		}
	}
	return routes
}

func (s *Set) deleteOwnEndpoints(ctx context.Context, service sqlstore.Key) error {
	if !s.runs(endpoints, storedEndpoints) {
		return nil
	}
	own := only(endpointsOf(service))
	own.Labels = labels.SelectorFromValidatedSet(labels.Set{endpointsManagerLabel: managerName})
	return s.deleteAll(ctx, own)
}
