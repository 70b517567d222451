// Package endpoints keeps the Endpoints of each Service that has a selector.
package endpoints

import (
	"context"
	"hash/maphash"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/controller/internal/backends"
	"github.com/coracle/coracle/server/internal/controller/internal/purge"
	"github.com/coracle/coracle/server/internal/events"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

const (
	managedByLabel = "endpoints.kubernetes.io/managed-by"
	stockName      = "endpoint-controller"
)

type controller struct {
	store     *sqlstore.Store
	client    resources.Client[*corev1.Endpoints]
	events    events.Component
	tracker   *backends.Tracker
	summaries *cache.Table[summary]
	seed      maphash.Seed
}

// summary is enough of an Endpoints object to tell whether it has to be written.
type summary struct {
	content
	isByStockController bool
	// resourceVersion shows a change that has undone the controller's write before the cache read that write.
	resourceVersion string
}

// content leaves out the order of the addresses and the name of the writer. Neither is a reason to write,
// so the stock controller's work is left as it is.
type content struct {
	labels      sqlstore.Attributes
	routes      uint64 // see hashRoutes
	isTruncated bool
}

// New returns the controller. Its keys are those of Services.
func New(rt *reconcile.Runtime, recorder *events.Recorder, tracker *backends.Tracker) reconcile.Runner {
	c := &controller{
		store: rt.Store, client: resources.NewClient[*corev1.Endpoints](rt.Registry),
		events: recorder.For(stockName), tracker: tracker, seed: maphash.MakeSeed(),
	}
	c.summaries = resources.NewTable(c.client, func(e *corev1.Endpoints) *summary {
		return &summary{c.contentOf(e), e.Labels[managedByLabel] == stockName, e.ResourceVersion}
	})
	return reconcile.New(rt, reconcile.Options[reconcile.Key]{
		Name:      "endpoints",
		Reconcile: c.Reconcile,
		Sources: append(c.tracker.Sources(c.summaries),
			reconcile.WatchLazily(c.summaries, c.serviceToRepair), reconcile.Source[reconcile.Key]{Run: c.queueOwn}),
	})
}

func (c *controller) contentOf(e *corev1.Endpoints) content {
	return content{
		labels:      sqlstore.NewAttributes(labels.Merge(e.Labels, labels.Set{managedByLabel: resources.ServerName})),
		routes:      hashRoutes(c.seed, e.Subsets),
		isTruncated: e.Annotations[corev1.EndpointsOverCapacity] != "",
	}
}

// serviceToRepair ignores what the stock controller has written, so that the two never answer each other's writes.
func (c *controller) serviceToRepair(change cache.Change[summary]) []reconcile.Key {
	if change.New != nil && change.New.isByStockController || !c.tracker.PeekHasSelector(change.Key) {
		return nil
	}
	return []reconcile.Key{change.Key}
}

// queueOwn finds the Endpoints whose Services went while the controller was not running.
func (c *controller) queueOwn(ctx context.Context, queue reconcile.Queue[reconcile.Key]) error {
	own := c.client.All("")
	own.Labels = labels.SelectorFromValidatedSet(labels.Set{managedByLabel: resources.ServerName})
	return purge.EachPage(ctx, c.store, own, func(records []sqlstore.Record) error {
		for _, record := range records {
			queue.Add(reconcile.Key{Namespace: record.Namespace, Name: record.Name})
		}
		return nil
	})
}

// Reconcile makes a Service's Endpoints list its Pods. Those of a Service without a selector are left to their owner.
func (c *controller) Reconcile(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	service, err := c.tracker.Service(ctx, key)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case service == nil:
		return reconcile.Result{}, reconcile.IgnoreNotFound(c.deleteIfOwn(ctx, key))
	case !backends.HasSelector(service):
		return reconcile.Result{}, nil
	}
	pods, err := c.tracker.Backends(ctx, service)
	if err != nil {
		return reconcile.Result{}, err
	}
	began := time.Now() // after the first load of the Pods, which is no reason to pause
	err = c.write(ctx, endpointsFor(service, pods))
	return reconcile.Result{NotBefore: backends.Pause(began)}, err
}

func (c *controller) deleteIfOwn(ctx context.Context, key reconcile.Key) error {
	metadata, err := c.client.GetMetadata(ctx, key)
	if err != nil || metadata.Labels[managedByLabel] != resources.ServerName {
		return err
	}
	return c.client.Delete(ctx, key, metav1.NewRVDeletionPrecondition(metadata.ResourceVersion))
}

func (c *controller) write(ctx context.Context, wanted *corev1.Endpoints) error {
	key := resources.KeyOf(wanted)
	stored, err := c.summaries.Get(ctx, key)
	if err != nil || stored != nil && stored.content == c.contentOf(wanted) {
		return err
	}
	about := &corev1.Endpoints{TypeMeta: wanted.TypeMeta, ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	reason := "FailedToUpdateEndpoint"
	err = c.client.Edit(ctx, key, func(e *corev1.Endpoints) error {
		about.UID = e.UID
		e.Labels, e.Subsets = maps.Clone(wanted.Labels), wanted.DeepCopy().Subsets
		delete(e.Annotations, corev1.EndpointsLastChangeTriggerTime)
		delete(e.Annotations, corev1.EndpointsOverCapacity)
		e.Annotations = labels.Merge(e.Annotations, wanted.Annotations)
		return nil
	})
	if apierrors.IsNotFound(err) {
		reason = "FailedToCreateEndpoint"
		_, err = c.client.Create(ctx, wanted)
	}
	if reconcile.IsRefusal(err) && !reconcile.IsPostponed(ctx, err) {
		c.events.Warning(about, reason, "The Endpoints of Service %s were refused: %v", key, err)
	}
	return err
}
