package controller

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

const endpointsPerSlice = 100

// ownSlices leaves out those of any other controller, as that one leaves out these.
func (s *Set) ownSlices(service sqlstore.Key) sqlstore.Selection {
	own := s.all(storedSlices, service.Namespace)
	own.Labels = labels.SelectorFromValidatedSet(sliceLabels(service.Name))
	return own
}

func sliceLabels(service string) labels.Set {
	return labels.Set{discoveryv1.LabelServiceName: service, discoveryv1.LabelManagedBy: managerName}
}

func (s *Set) deleteOwnSlices(ctx context.Context, service sqlstore.Key) error {
	if !s.runs(endpointSlices, storedSlices) {
		return nil
	}
	return s.deleteAll(ctx, s.ownSlices(service))
}

// sliceGroup is the endpoints that can share a slice.
type sliceGroup struct {
	addressType discoveryv1.AddressType
	ports       []discoveryv1.EndpointPort
	order       []types.UID
	unplaced    map[types.UID]discoveryv1.Endpoint
}

func (s *Set) writeSlices(ctx context.Context, service *corev1.Service, backends []backend) error {
	groups, err := s.groupEndpoints(ctx, service, backends)
	if err != nil {
		return err
	}
	var present []*discoveryv1.EndpointSlice
	own := s.ownSlices(sqlstore.Key{Namespace: service.Namespace, Name: service.Name})
	if err := each(ctx, s, own, func(slice *discoveryv1.EndpointSlice) { present = append(present, slice) }); err != nil {
		return err
	}
	// New slices are written first and emptied ones deleted last, so that a pod which moves is always in one.
	packed := pack(present, groups)
	for i, slice := range slices.Backward(packed) {
		if slice == nil {
			continue
		}
		slice.Labels = labelsFor(service, sliceLabels(service.Name))
		slice.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(service, corev1.SchemeGroupVersion.WithKind("Service"))}
		request := s.request(sqlstore.Key{Resource: storedSlices, Namespace: service.Namespace, Name: slice.Name})
		if i >= len(present) {
			slice.GenerateName = service.Name + "-"
			_, err = s.Registry.Create(ctx, request, slice)
		} else if !equality.Semantic.DeepEqual(slice, present[i]) {
			_, err = s.Registry.Update(ctx, request, slice)
		}
		if err != nil {
			return err
		}
	}
	for i, slice := range present {
		if packed[i] == nil {
			request := s.request(sqlstore.Key{Resource: storedSlices, Namespace: slice.Namespace, Name: slice.Name})
			if _, err := s.Registry.Delete(ctx, request, metav1.NewRVDeletionPrecondition(slice.ResourceVersion)); err != nil {
				return err
			}
		}
	}
	return nil
}

// groupEndpoints gives a family that has no pods one empty group, whose slice shows that the Service has been seen to.
func (s *Set) groupEndpoints(ctx context.Context, service *corev1.Service, backends []backend) (groups []*sliceGroup, err error) {
	zones := map[string]string{"": ""}
	for _, family := range service.Spec.IPFamilies {
		byPorts := map[string]*sliceGroup{}
		for _, b := range backends {
			if b.ips[family] == "" {
				continue
			}
			if _, isKnown := zones[b.node]; !isKnown {
				if zones[b.node], err = s.zoneOf(ctx, b.node); err != nil {
					return nil, err
				}
			}
			group := byPorts[portsKey(b.ports)]
			if group == nil {
				group = &sliceGroup{addressType: discoveryv1.AddressType(family), unplaced: map[types.UID]discoveryv1.Endpoint{}}
				for _, p := range b.ports {
					group.ports = append(group.ports, discoveryv1.EndpointPort{Name: &p.Name, Port: &p.Port, Protocol: &p.Protocol, AppProtocol: p.AppProtocol})
				}
				byPorts[portsKey(b.ports)] = group
			}
			group.order, group.unplaced[b.pod.UID] = append(group.order, b.pod.UID), newEndpoint(service, &b, family, zones[b.node])
		}
		for _, key := range slices.Sorted(maps.Keys(byPorts)) {
			groups = append(groups, byPorts[key])
		}
		if len(byPorts) == 0 {
			groups = append(groups, &sliceGroup{addressType: discoveryv1.AddressType(family)})
		}
	}
	return groups, nil
}

func (s *Set) zoneOf(ctx context.Context, node string) (string, error) {
	record, err := s.Registry.Get(ctx, &resources.Request{Resource: s.Catalog.Stored(storedNodes), Name: node})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	return record.Labels.Get(corev1.LabelTopologyZone), err
}

func newEndpoint(service *corev1.Service, b *backend, family corev1.IPFamily, zone string) discoveryv1.Endpoint {
	isReady := service.Spec.PublishNotReadyAddresses || b.isServing && !b.isTerminating
	endpoint := discoveryv1.Endpoint{
		Addresses: []string{b.ips[family]}, TargetRef: &b.pod, Hostname: optional(b.hostname), NodeName: optional(b.node), Zone: optional(zone),
		Conditions: discoveryv1.EndpointConditions{Ready: &isReady, Serving: &b.isServing, Terminating: &b.isTerminating},
	}
	var hints discoveryv1.EndpointHints
	preference := ptr.Deref(service.Spec.TrafficDistribution, "")
	if preference != "" && zone != "" {
		hints.ForZones = []discoveryv1.ForZone{{Name: zone}}
	}
	if preference == corev1.ServiceTrafficDistributionPreferSameNode && b.node != "" {
		hints.ForNodes = []discoveryv1.ForNode{{Name: b.node}}
	}
	if isReady && (hints.ForZones != nil || hints.ForNodes != nil) {
		endpoint.Hints = &hints
	}
	return endpoint
}

// pack returns the next version of each present slice, or nil for one to delete, and then the new ones.
// An endpoint stays where it is, so that a change to one pod rewrites one slice.
func pack(present []*discoveryv1.EndpointSlice, groups []*sliceGroup) []*discoveryv1.EndpointSlice {
	packed := make([]*discoveryv1.EndpointSlice, len(present))
	members := map[*sliceGroup][]*discoveryv1.EndpointSlice{}
	for i, old := range present {
		for _, group := range groups {
			if group.addressType != old.AddressType || !equality.Semantic.DeepEqual(group.ports, old.Ports) {
				continue
			}
			slice := group.emptied(old)
			for _, endpoint := range old.Endpoints {
				group.place(ptr.Deref(endpoint.TargetRef, corev1.ObjectReference{}).UID, slice)
			}
			if len(slice.Endpoints) > 0 {
				packed[i], members[group] = slice, append(members[group], slice)
			}
		}
	}
	for _, group := range groups {
		for _, slice := range members[group] {
			group.fill(slice)
		}
		for needsOne := len(members[group]) == 0; needsOne || len(group.unplaced) > 0; needsOne = false {
			spare := 0
			for spare < len(present) && (packed[spare] != nil || present[spare].AddressType != group.addressType) {
				spare++
			}
			if spare < len(present) {
				packed[spare] = group.fill(group.emptied(present[spare]))
			} else {
				packed = append(packed, group.fill(group.emptied(new(discoveryv1.EndpointSlice))))
			}
		}
	}
	return packed
}

func (g *sliceGroup) emptied(old *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{TypeMeta: old.TypeMeta, ObjectMeta: *old.ObjectMeta.DeepCopy(), AddressType: g.addressType, Ports: g.ports}
}

func (g *sliceGroup) place(pod types.UID, slice *discoveryv1.EndpointSlice) {
	if endpoint, isUnplaced := g.unplaced[pod]; isUnplaced {
		slice.Endpoints = append(slice.Endpoints, endpoint)
		delete(g.unplaced, pod)
	}
}

func (g *sliceGroup) fill(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	for ; len(g.order) > 0 && len(slice.Endpoints) < endpointsPerSlice; g.order = g.order[1:] {
		g.place(g.order[0], slice)
	}
	return slice
}
