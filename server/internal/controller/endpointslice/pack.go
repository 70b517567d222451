package endpointslice

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/controller/internal/backends"
)

const endpointsPerSlice = 100

// group is the endpoints that can share a slice: those of one family with the same ports.
type group struct {
	addressType discoveryv1.AddressType
	ports       *backends.Ports
	// unplaced has the endpoints that are in no planned slice yet.
	unplaced map[types.UID]*endpoint
}

// groupEndpoints gives a family without Pods one empty group, whose slice shows that the Service has been reconciled.
func groupEndpoints(service *corev1.Service, pods []backends.Backend, zoneOf func(node string) string) (groups []*group) {
	for _, family := range service.Spec.IPFamilies {
		addressType := discoveryv1.AddressType(family)
		byPorts := map[*backends.Ports]*group{}
		endpoints := make([]endpoint, len(pods))
		for i := range pods {
			pod := &pods[i]
			if pod.IP(family) == "" {
				continue
			}
			if byPorts[pod.Ports] == nil {
				byPorts[pod.Ports] = &group{addressType: addressType, ports: pod.Ports, unplaced: map[types.UID]*endpoint{}}
			}
			endpoints[i] = newEndpoint(service, pod, family, zoneOf(pod.Node))
			byPorts[pod.Ports].unplaced[pod.UID] = &endpoints[i]
		}
		if len(byPorts) == 0 {
			groups = append(groups, &group{addressType: addressType, ports: new(backends.Ports)})
		}
		byKey := func(a, b *group) int { return cmp.Compare(a.ports.Key, b.ports.Key) }
		groups = append(groups, slices.SortedFunc(maps.Values(byPorts), byKey)...)
	}
	return groups
}

// plan is what a Service's slices should be.
type plan struct {
	// slices has those that exist first, and then the new ones.
	slices []*plannedSlice
	unused []cache.Item[summary]
}

type plannedSlice struct {
	existing  *cache.Item[summary] // nil for a new slice
	group     *group
	endpoints []*endpoint
}

// pack leaves each endpoint in the slice where it is, so that a change to one Pod rewrites one slice.
// New endpoints fill up those slices, then go into slices that have become empty, and then into new ones.
func pack(existing []cache.Item[summary], groups []*group) plan {
	slices.SortFunc(existing, func(a, b cache.Item[summary]) int { return cmp.Compare(a.Name, b.Name) })
	var p plan
	kept := map[*group][]*plannedSlice{}
	for i := range existing {
		if slice := keepEndpoints(&existing[i], groups); slice != nil {
			p.slices, kept[slice.group] = append(p.slices, slice), append(kept[slice.group], slice)
		} else {
			p.unused = append(p.unused, existing[i])
		}
	}
	for _, g := range groups {
		rest := slices.SortedFunc(maps.Values(g.unplaced), func(a, b *endpoint) int { return cmp.Compare(a.name, b.name) })
		for _, slice := range kept[g] {
			rest = slice.fill(rest)
		}
		for needsOne := len(kept[g]) == 0; needsOne || len(rest) > 0; needsOne = false {
			slice := &plannedSlice{existing: p.takeUnused(g.addressType), group: g}
			rest = slice.fill(rest)
			p.slices = append(p.slices, slice)
		}
	}
	return p
}

// keepEndpoints plans a slice with those of its endpoints that still belong in it. It returns nil if there are none.
func keepEndpoints(existing *cache.Item[summary], groups []*group) *plannedSlice {
	stored := existing.Value
	i := slices.IndexFunc(groups, func(g *group) bool { return g.addressType == stored.addressType && g.ports.Key == stored.ports })
	if i < 0 {
		return nil
	}
	slice := &plannedSlice{existing: existing, group: groups[i]}
	for _, pod := range stored.pods {
		if e := slice.group.unplaced[pod]; e != nil {
			slice.endpoints = append(slice.endpoints, e)
			delete(slice.group.unplaced, pod)
		}
	}
	if len(slice.endpoints) == 0 {
		return nil
	}
	return slice
}

// fill returns the endpoints that did not fit.
func (p *plannedSlice) fill(endpoints []*endpoint) []*endpoint {
	count := min(len(endpoints), max(endpointsPerSlice-len(p.endpoints), 0))
	p.endpoints = append(p.endpoints, endpoints[:count]...)
	return endpoints[count:]
}

// takeUnused returns a slice that can be used again, or nil. The address type of a slice cannot change.
func (p *plan) takeUnused(addressType discoveryv1.AddressType) *cache.Item[summary] {
	i := slices.IndexFunc(p.unused, func(slice cache.Item[summary]) bool { return slice.Value.addressType == addressType })
	if i < 0 {
		return nil
	}
	slice := p.unused[i]
	p.unused = slices.Delete(p.unused, i, i+1)
	return &slice
}
