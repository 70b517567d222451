package fleet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
)

func (t *tracker) startUsingEndpoints(key resources.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endpointsInUse.Insert(key)
}

func (t *tracker) stopUsingEndpoints(key resources.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endpointsInUse.Delete(key)
}

func (t *tracker) usesEndpoints(key resources.Key) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.endpointsInUse.Has(key)
}

func (t *tracker) usesNoEndpoints() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.endpointsInUse) == 0
}

func (t *tracker) endpointsUsedIn(namespace string) []resources.Key {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(t.endpointsInUse.UnsortedList(), func(key resources.Key) bool { return key.Namespace != namespace })
}

func (t *tracker) sendProblemToAdvertisers(key resources.Key, problem string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.boards {
		if b.report != nil && slices.ContainsFunc(b.report.services, func(s service) bool { return s.endpoints == key }) {
			b.socket.sendProblemLocked(problem)
		}
	}
}

// ownerRecords has the names, by UID, of this server's boards and of the other servers'. It is empty unless the database is shared.
type ownerRecords struct{ own, others map[string]string }

// wantedEntries goes by the boards' reports, and by what is stored for a board that has made none here.
// On a shared database it also returns the boards whose entries came from this server's memory, for which the write must be fenced.
func (t *tracker) wantedEntries(
	key resources.Key, stored sets.Set[entry], svc *corev1.Service, records ownerRecords,
) (wanted sets.Set[entry], owned sets.Set[types.UID]) {
	wanted, owned = sets.New[entry](), sets.New[types.UID]()
	t.mu.Lock()
	defer t.mu.Unlock()
	for uid := range records.own {
		if b := t.boards[types.UID(uid)]; b != nil && b.isOwned {
			owned.Insert(b.uid)
		}
	}
	isElsewhere := func(uid types.UID) bool { return t.isShared() && !owned.Has(uid) }
	for e := range stored {
		e.portName = portName(svc, e.port)
		if isElsewhere(e.uid) {
			if cmp.Or(records.others[string(e.uid)], records.own[string(e.uid)]) == e.node {
				wanted.Insert(e)
			}
		} else if b := t.boards[e.uid]; b != nil && b.name == e.node && b.report == nil && !b.isDeleted {
			e.isReady = e.isReady && b.liveness != lost
			wanted.Insert(e)
		}
	}
	for _, b := range t.boards {
		if b.report == nil || b.isDeleted || isElsewhere(b.uid) {
			continue
		}
		for _, s := range b.report.services {
			if s.endpoints == key {
				wanted.Insert(entry{
					node: b.name, uid: b.uid, ip: s.ip, port: s.port, portName: portName(svc, s.port),
					isReady: s.isReady && b.liveness != lost,
				})
			}
		}
	}
	return wanted, owned
}

// portName returns the name of the Service's port that a board's port serves, since the two are matched by name.
func portName(svc *corev1.Service, port int32) string {
	for _, p := range svc.Spec.Ports {
		if len(svc.Spec.Ports) == 1 || p.Protocol == corev1.ProtocolTCP && p.TargetPort.IntVal == port {
			return p.Name
		}
	}
	return ""
}
