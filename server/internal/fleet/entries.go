package fleet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// agentFieldPath, as the fieldPath of a reference to its Node, distinguishes a board's address from one that somebody else added.
const agentFieldPath = "agent"

// entry is one board's address and port in an Endpoints object.
type entry struct {
	node, ip, portName string
	uid                types.UID
	port               int32
	isReady            bool
}

// splitEntries takes the boards' entries out of subsets. They are intact unless they are in a form that subsetsOf never gives them.
func splitEntries(subsets []corev1.EndpointSubset) (others []corev1.EndpointSubset, entries sets.Set[entry], isIntact bool) {
	entries, isIntact = sets.New[entry](), true
	for _, subset := range subsets {
		take := func(base entry) func(corev1.EndpointAddress) bool {
			return func(address corev1.EndpointAddress) bool {
				ref := address.TargetRef
				if ref == nil || ref.Kind != "Node" || ref.FieldPath != agentFieldPath {
					return false
				}
				if len(subset.Ports) == 0 {
					isIntact = false
					return true
				}
				port := subset.Ports[0]
				e := entry{node: ref.Name, uid: ref.UID, ip: address.IP, port: port.Port, portName: port.Name, isReady: base.isReady}
				isIntact = isIntact && !entries.Has(e) && len(subset.Ports) == 1 && port.Protocol == corev1.ProtocolTCP &&
					ptr.Deref(address.NodeName, "") == e.node
				entries.Insert(e)
				return true
			}
		}
		subset.Addresses = slices.DeleteFunc(subset.Addresses, take(entry{isReady: true}))
		subset.NotReadyAddresses = slices.DeleteFunc(subset.NotReadyAddresses, take(entry{}))
		if len(subset.Addresses)+len(subset.NotReadyAddresses) > 0 {
			others = append(others, subset)
		}
	}
	return others, entries, isIntact
}

// subsetsOf makes a subset for each port.
func subsetsOf(entries sets.Set[entry]) (subsets []corev1.EndpointSubset) {
	sorted := entries.UnsortedList()
	slices.SortFunc(sorted, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.port, b.port), cmp.Compare(a.node, b.node), cmp.Compare(a.ip, b.ip))
	})
	for i, e := range sorted {
		if i == 0 || e.port != sorted[i-1].port {
			port := corev1.EndpointPort{Name: e.portName, Port: e.port, Protocol: corev1.ProtocolTCP}
			subsets = append(subsets, corev1.EndpointSubset{Ports: []corev1.EndpointPort{port}})
		}
		addresses := &subsets[len(subsets)-1].NotReadyAddresses
		if e.isReady {
			addresses = &subsets[len(subsets)-1].Addresses
		}
		*addresses = append(*addresses, corev1.EndpointAddress{
			IP: e.ip, NodeName: new(e.node),
			TargetRef: &corev1.ObjectReference{Kind: "Node", Name: e.node, UID: e.uid, FieldPath: agentFieldPath},
		})
	}
	return subsets
}
