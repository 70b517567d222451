package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/sqlstore"
)

// endpointsMark is a label on the Endpoints that have boards in them, by which those are found at a start.
const endpointsMark = access.MarkPrefix + "agents"

// keepEndpoints makes the boards' part of an Endpoints object right, in one write for all that has changed since its last turn.
func (f *Fleet) keepEndpoints(ctx context.Context, key types.NamespacedName) (rest time.Duration, err error) {
	f.watch(key)
	count, err := f.writeEndpoints(ctx, key)
	switch {
	case apierrors.IsNotFound(err), isRefusal(err): // a change to what is watched brings the next try
		f.tellAdvertisers(key, err)
	case errors.Is(err, resources.ErrWebhook):
		f.tellAdvertisers(key, err)
		return f.shortestRest, err
	case err != nil:
		return f.shortestRest, err
	case count == 0:
		f.stopWatching(key)
	}
	const largeFleet = 1000
	return f.shortestRest + (f.longestRest-f.shortestRest)*time.Duration(min(count, largeFleet))/largeFleet, nil
}

// watch is called only in the key's turn, and so is stopWatching.
func (f *Fleet) watch(key types.NamespacedName) {
	f.mu.Lock()
	_, isWatched := f.watched[key]
	f.mu.Unlock()
	if isWatched {
		return
	}
	var stops []func()
	for _, selection := range []sqlstore.Selection{
		{Resource: storedEndpoints, Namespace: key.Namespace, Name: key.Name},
		{Resource: storedServices, Namespace: key.Namespace, Name: key.Name},
		{Resource: storedNamespaces, Name: key.Namespace},
	} {
		stops = append(stops, f.Hub.Notify(selection, func() { f.dueEndpoints.Add(key) }))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watched[key] = stops
}

func (f *Fleet) stopWatching(key types.NamespacedName) {
	f.mu.Lock()
	stops := f.watched[key]
	delete(f.watched, key)
	f.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
}

func (f *Fleet) tellAdvertisers(key types.NamespacedName, problem error) {
	text := fmt.Sprintf("service %q is not advertised: %.500s", key.Name, problem)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.boards {
		if b.report != nil && slices.ContainsFunc(b.report.services, func(s service) bool { return s.endpoints == key }) {
			b.socket.tell(text)
		}
	}
}

// writeEndpoints returns how many entries the boards have there, or would have.
func (f *Fleet) writeEndpoints(ctx context.Context, key types.NamespacedName) (count int, err error) {
	request := f.request(storedEndpoints, key.Namespace, key.Name)
	if !f.Catalog.Serves(request.Resource) {
		return 0, forbidden("Endpoints are switched off")
	}
	object, write := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}, f.Registry.Create
	if obj, err := f.Registry.Read(ctx, request); err == nil {
		object, write = obj.(*corev1.Endpoints), f.Registry.Update
	} else if !apierrors.IsNotFound(err) {
		return 0, err
	}
	owner := new(corev1.Service)
	if obj, err := f.Registry.Read(ctx, f.request(storedServices, key.Namespace, key.Name)); err == nil {
		owner = obj.(*corev1.Service)
	} else if !apierrors.IsNotFound(err) {
		return 0, err
	}

	others, stored, isIntact := separate(object.Subsets)
	// A board is recorded before its entries are written, so the records are read after them.
	records, err := f.readRecords(ctx)
	if err != nil {
		return 0, err
	}
	wanted, kept := f.wantedEntries(key, stored, owner, records)
	var refusal error
	if count = len(wanted); count > 0 && len(owner.Spec.Selector) > 0 && owner.Spec.Type != corev1.ServiceTypeExternalName {
		wanted, refusal = nil, forbidden("the Service of that name has a selector, so its Endpoints are those of pods")
	}
	_, isMarked := object.Labels[endpointsMark]
	// A controller copies the labels of a Service with a selector, so the mark alone is no reason to write there.
	if isIntact && wanted.Equal(stored) && (isMarked == (len(wanted) > 0) || len(owner.Spec.Selector) > 0) {
		return count, refusal
	}
	object.Subsets = slices.Concat(others, subsetsOf(wanted))
	if delete(object.Labels, endpointsMark); len(wanted) > 0 {
		metav1.SetMetaDataLabel(&object.ObjectMeta, endpointsMark, "true")
	}
	if f.isShared {
		ctx = sqlstore.AsKeeperOf(ctx, boardsAmong(wanted.SymmetricDifference(stored), kept)...)
	}
	if _, err := write(ctx, request, object); err != nil {
		return count, err
	}
	return count, refusal
}

func boardsAmong(entries sets.Set[entry], among sets.Set[types.UID]) []string {
	uids := sets.New[string]()
	for e := range entries {
		if among.Has(e.uid) {
			uids.Insert(string(e.uid))
		}
	}
	return uids.UnsortedList()
}

// records has the names of the boards by their UIDs. A lone server has none.
type records struct{ own, others map[string]string }

func (f *Fleet) readRecords(ctx context.Context) (r records, err error) {
	if f.isShared {
		r.own, r.others, err = f.Store.Agents(ctx)
	}
	return r, err
}

// wantedEntries goes by the boards' reports, and by what is stored for a board that has made none here.
// It also returns the boards for which it has gone by this server's memory, if there are other servers.
func (f *Fleet) wantedEntries(key types.NamespacedName, stored sets.Set[entry], owner *corev1.Service, r records) (wanted sets.Set[entry], kept sets.Set[types.UID]) {
	wanted, kept = sets.New[entry](), sets.New[types.UID]()
	f.mu.Lock()
	defer f.mu.Unlock()
	for uid := range r.own {
		if b := f.boards[types.UID(uid)]; b != nil && b.isKept {
			kept.Insert(b.uid)
		}
	}
	isElsewhere := func(uid types.UID) bool { return f.isShared && !kept.Has(uid) }
	for e := range stored {
		e.portName = portName(owner, e.port)
		if isElsewhere(e.uid) {
			if cmp.Or(r.others[string(e.uid)], r.own[string(e.uid)]) == e.node {
				wanted.Insert(e)
			}
		} else if b := f.boards[e.uid]; b != nil && b.name == e.node && b.report == nil && !b.isLeaving {
			e.isReady = e.isReady && b.presence != lost
			wanted.Insert(e)
		}
	}
	for _, b := range f.boards {
		if b.report == nil || b.isLeaving || isElsewhere(b.uid) {
			continue
		}
		for _, s := range b.report.services {
			if s.endpoints == key {
				wanted.Insert(entry{node: b.name, uid: b.uid, ip: s.ip, port: s.port, portName: portName(owner, s.port), isReady: s.isReady && b.presence != lost})
			}
		}
	}
	return wanted, kept
}

// portName is that of the Service's port which a board's port serves, since the two are matched by name.
func portName(owner *corev1.Service, port int32) string {
	for _, p := range owner.Spec.Ports {
		if len(owner.Spec.Ports) == 1 || p.Protocol == corev1.ProtocolTCP && p.TargetPort.IntVal == port {
			return p.Name
		}
	}
	return ""
}
