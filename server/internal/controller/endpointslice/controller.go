// Package endpointslice keeps the EndpointSlices of each Service that has a selector.
// It leaves the slices of any other controller alone, as the stock one does with these.
package endpointslice

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/controller/internal/backends"
	"github.com/coracle/coracle/server/internal/events"
	"github.com/coracle/coracle/server/internal/reconcile"
)

type controller struct {
	client          resources.Client[*discoveryv1.EndpointSlice]
	events          events.Component
	tracker         *backends.Tracker
	slicesByService *cache.Index[reconcile.Key, summary]
	zones           *cache.Table[string] // by node
	seed            maphash.Seed
}

// New returns the controller. Its keys are those of Services.
func New(rt *reconcile.Runtime, recorder *events.Recorder, tracker *backends.Tracker) reconcile.Runner {
	c := &controller{
		client: resources.NewClient[*discoveryv1.EndpointSlice](rt.Registry),
		events: recorder.For("endpoint-slice-controller"), tracker: tracker, seed: maphash.MakeSeed(),
	}
	ownSlices := resources.Project(c.client, func(slice *discoveryv1.EndpointSlice) *summary { return summarize(c.seed, slice) })
	ownSlices.Selection.Labels = labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelManagedBy: resources.ServerName})
	summaries := cache.NewTable(rt.Registry.Cache(), ownSlices)
	c.slicesByService = cache.NewIndex(summaries, func(slice cache.Item[summary]) []reconcile.Key {
		return servicesOf(slice.Namespace, slice.Value)
	})
	c.zones = cache.NewTable(rt.Registry.Cache(), zonesOfNodes(rt.Registry))
	return reconcile.New(rt, reconcile.Options[reconcile.Key]{
		Name:      "endpoint-slices",
		Reconcile: c.Reconcile,
		Sources: append(tracker.Sources(c.zones),
			reconcile.Watch(summaries, func(slice cache.Change[summary]) []reconcile.Key {
				return servicesOf(slice.Namespace, slice.Old, slice.New)
			}),
			reconcile.WatchLazily(c.zones, func(node cache.Change[string]) []reconcile.Key { return tracker.PeekServicesOn(node.Name) }),
		),
	})
}

func servicesOf(namespace string, summaries ...*summary) (services []reconcile.Key) {
	for _, slice := range summaries {
		if slice != nil {
			services = append(services, reconcile.Key{Namespace: namespace, Name: slice.service})
		}
	}
	return services
}

func zonesOfNodes(registry *resources.Registry) cache.Projection[string] {
	return cache.Projection[string]{
		Selection:  resources.NewClient[*corev1.Node](registry).All(""),
		OmitBodies: true,
		Project: func(node *cache.Record) (*string, error) {
			return backends.Optional(node.Labels.Get(corev1.LabelTopologyZone)), nil
		},
	}
}

// Reconcile makes a Service's slices list its Pods. It writes only the slices that change.
func (c *controller) Reconcile(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	// The slices are read first. Otherwise, those of a Service that has just been created could be taken for leftovers.
	existing, err := c.slicesByService.Get(ctx, key)
	if err != nil {
		return reconcile.Result{}, err
	}
	service, err := c.tracker.Service(ctx, key)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case service == nil || !backends.HasSelector(service):
		return reconcile.Result{}, c.delete(ctx, existing)
	case service.DeletionTimestamp != nil:
		return reconcile.Result{}, nil
	}
	groups, err := c.groupsOf(ctx, service)
	if err != nil {
		return reconcile.Result{}, err
	}
	began := time.Now() // after the first load of the Pods, which is no reason to pause
	err = c.apply(ctx, service, pack(existing, groups))
	if reconcile.IsRefusal(err) && !reconcile.IsPostponed(ctx, err) {
		c.events.Warning(service, "FailedToUpdateEndpointSlices", "The EndpointSlices of Service %s were refused: %v", key, err)
	}
	return reconcile.Result{NotBefore: backends.Pause(began)}, err
}

func (c *controller) groupsOf(ctx context.Context, service *corev1.Service) ([]*group, error) {
	pods, err := c.tracker.Backends(ctx, service)
	if err != nil {
		return nil, err
	}
	if err := c.zones.Refresh(ctx); err != nil {
		return nil, err
	}
	zoneOf := func(node string) string { return ptr.Deref(c.zones.Peek(cache.Key{Name: node}), "") }
	return groupEndpoints(service, pods, zoneOf), nil
}

// apply creates slices first and deletes them last, so that a Pod which moves is always in one.
func (c *controller) apply(ctx context.Context, service *corev1.Service, p plan) error {
	metadata := metadataFor(service)
	for _, slice := range slices.Backward(p.slices) {
		var err error
		switch {
		case slice.existing == nil:
			created := new(discoveryv1.EndpointSlice)
			created.Namespace, created.GenerateName = service.Namespace, service.Name+"-"
			slice.writeTo(created, service)
			_, err = c.client.Create(ctx, created)
		case slice.existing.Value.content != slice.content(c.seed, metadata):
			err = c.client.Edit(ctx, slice.existing.Key, func(stored *discoveryv1.EndpointSlice) error {
				stored.ResourceVersion = slice.existing.Value.resourceVersion // the plan is for that version
				slice.writeTo(stored, service)
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return c.delete(ctx, p.unused)
}

func (c *controller) delete(ctx context.Context, unused []cache.Item[summary]) error {
	for _, slice := range unused {
		err := c.client.Delete(ctx, slice.Key, metav1.NewRVDeletionPrecondition(slice.Value.resourceVersion))
		if reconcile.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
