package fleet

import (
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
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// hasAgentsLabel is on the Endpoints that have boards in them, so that a start can find those.
const hasAgentsLabel = resources.ServerKeyPrefix + "agents"

// endpointsController writes the boards' addresses into Endpoints, and leaves all other addresses as they are.
type endpointsController struct {
	tracker   *tracker
	endpoints resources.Client[*corev1.Endpoints]
	services  resources.Client[*corev1.Service]
	watched   lazyTables
}

func newEndpointsController(rt *reconcile.Runtime, t *tracker) *reconcile.Controller[reconcile.Key] {
	endpoints := revisionTable[*corev1.Endpoints](rt.Registry)
	services := revisionTable[*corev1.Service](rt.Registry)
	namespaces := revisionTable[*corev1.Namespace](rt.Registry)
	c := &endpointsController{
		tracker:   t,
		endpoints: resources.NewClient[*corev1.Endpoints](rt.Registry).WithFieldManager(FieldManager),
		services:  resources.NewClient[*corev1.Service](rt.Registry),
		watched:   lazyTables{tables: []*cache.Table[int64]{endpoints, services, namespaces}},
	}
	ofSameName := func(change cache.Change[int64]) []reconcile.Key {
		if t.usesEndpoints(change.Key) {
			return []reconcile.Key{change.Key}
		}
		return nil
	}
	return newWriter(rt, reconcile.Options[reconcile.Key]{
		Name:      "agent-endpoints",
		Reconcile: c.Reconcile,
		Sources: []reconcile.Source[reconcile.Key]{
			reconcile.WatchLazily(endpoints, ofSameName),
			reconcile.WatchLazily(services, ofSameName),
			reconcile.WatchLazily(namespaces, func(change cache.Change[int64]) []reconcile.Key { return t.endpointsUsedIn(change.Name) }),
		},
	})
}

// Reconcile makes the boards' part of an Endpoints object right, in one write for all that has changed since the last.
func (c *endpointsController) Reconcile(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	c.tracker.startUsingEndpoints(key)
	if err := c.watched.load(ctx); err != nil {
		return reconcile.Result{}, err
	}
	count, err := c.sync(ctx, key)
	interval := c.tracker.minWriteInterval
	switch {
	case reconcile.IsPostponed(ctx, err):
		return reconcile.Result{}, err
	case isLostRace(err):
		return reconcile.Result{After: interval, NotBefore: interval}, nil
	case apierrors.IsNotFound(err), IsPermanent(err): // a change to the Endpoints, the Service or the namespace brings the next try
		c.reportProblem(key, err)
	case errors.Is(err, resources.ErrWebhook):
		c.reportProblem(key, err)
		return reconcile.Result{NotBefore: interval}, err
	case err != nil:
		return reconcile.Result{NotBefore: interval}, err
	case count == 0:
		c.tracker.stopUsingEndpoints(key)
		c.watched.unloadIf(c.tracker.usesNoEndpoints)
	}
	return reconcile.Result{NotBefore: c.writeInterval(count)}, nil
}

// writeInterval grows with the number of entries, since a large object costs more to write.
func (c *endpointsController) writeInterval(entries int) time.Duration {
	const largeFleet = 1000
	t := c.tracker
	return t.minWriteInterval + (t.maxWriteInterval-t.minWriteInterval)*time.Duration(min(entries, largeFleet))/largeFleet
}

func (c *endpointsController) reportProblem(key reconcile.Key, problem error) {
	c.tracker.sendProblemToAdvertisers(key, fmt.Sprintf("service %q is not advertised: %.500s", key.Name, problem))
}

// sync returns how many entries the boards have in the object, or would have.
func (c *endpointsController) sync(ctx context.Context, key reconcile.Key) (count int, err error) {
	if !c.endpoints.IsServed() {
		return 0, Forbidden("Endpoints are switched off")
	}
	write := c.endpoints.Update
	object, err := c.endpoints.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		write = c.endpoints.Create
		object = &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	} else if err != nil {
		return 0, err
	}
	service, err := c.services.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		service = new(corev1.Service)
	} else if err != nil {
		return 0, err
	}
	// A board is recorded before its entries are written, so the records are read after them.
	records, err := c.readRecords(ctx)
	if err != nil {
		return 0, err
	}

	others, stored, isIntact := splitEntries(object.Subsets)
	wanted, owned := c.tracker.wantedEntries(key, stored, service, records)
	count = len(wanted)
	hasSelector := len(service.Spec.Selector) > 0
	var refusal error
	if count > 0 && hasSelector && service.Spec.Type != corev1.ServiceTypeExternalName {
		wanted = nil
		refusal = Forbidden("the Service of that name has a selector, so its Endpoints are those of pods")
	}
	_, isLabelled := object.Labels[hasAgentsLabel]
	// A controller copies the labels of a Service with a selector, so the label alone is no reason to write there.
	if isIntact && wanted.Equal(stored) && (isLabelled == (len(wanted) > 0) || hasSelector) {
		return count, refusal
	}
	object.Subsets = slices.Concat(others, subsetsOf(wanted))
	delete(object.Labels, hasAgentsLabel)
	if len(wanted) > 0 {
		metav1.SetMetaDataLabel(&object.ObjectMeta, hasAgentsLabel, "true")
	}
	if c.tracker.isShared() {
		ctx = c.tracker.owner.Fence(ctx, boardsAmong(wanted.SymmetricDifference(stored), owned)...)
	}
	if _, err := write(ctx, object); err != nil {
		return count, err
	}
	return count, refusal
}

func (c *endpointsController) readRecords(ctx context.Context) (r ownerRecords, err error) {
	if c.tracker.isShared() {
		r.own, r.others, err = c.tracker.owner.Agents(ctx)
	}
	return r, err
}

// boardsAmong returns the UIDs of the entries' boards, as far as those are in a set.
func boardsAmong(entries sets.Set[entry], among sets.Set[types.UID]) []string {
	uids := sets.New[string]()
	for e := range entries {
		if among.Has(e.uid) {
			uids.Insert(string(e.uid))
		}
	}
	return uids.UnsortedList()
}
