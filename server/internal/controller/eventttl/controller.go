// Package eventttl deletes each Event once it has gone unchanged for too long.
// It watches nothing, so Events cost no memory: the store knows the uptime at which each was written.
package eventttl

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

type controller struct {
	*reconcile.Runtime
	events *resources.Resource
	ttl    time.Duration
}

// New returns the controller. The time to live is counted in the store's uptime.
func New(rt *reconcile.Runtime, ttl time.Duration) reconcile.Runner {
	c := &controller{Runtime: rt, events: resources.NewClient[*corev1.Event](rt.Registry).Resource(), ttl: ttl}
	return reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name:      "event-ttl",
		Reconcile: c.Reconcile,
		Sources:   []reconcile.Source[reconcile.Singleton]{reconcile.AtStart(reconcile.Singleton{})},
	})
}

// Reconcile deletes the Events that have expired, and comes back when the oldest of the rest will have.
func (c *controller) Reconcile(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
	if err := c.deleteWrittenBy(ctx, c.Store.Uptime()-c.ttl); err != nil {
		return reconcile.Result{}, err
	}
	oldest, err := c.Store.Clock().OldestWrite(ctx, c.events.StoredAs())
	if err != nil {
		return reconcile.Result{}, err
	}
	// The floor lets a steady stream of Events share commits.
	return reconcile.Result{After: max(oldest+c.ttl-c.Store.Uptime(), c.ttl/60, 10*time.Millisecond)}, nil
}

func (c *controller) deleteWrittenBy(ctx context.Context, uptime time.Duration) error {
	request := &resources.Request{Resource: c.events, SkipsWebhooks: true}
	notIfChanged := func(*sqlstore.Record) bool { return false }
	for from := ""; ; {
		page, err := c.Store.Clock().WrittenBy(ctx, c.events.StoredAs(), uptime, from)
		if err != nil {
			return err
		}
		if err := c.Registry.DeleteVersions(ctx, request, &metav1.DeleteOptions{}, page.Records, notIfChanged); err != nil {
			return err
		}
		if page.Next == "" {
			return nil
		}
		from = page.Next
	}
}
