// Package backends finds the Pods behind each Service that has a selector, for the controllers of Endpoints and EndpointSlices.
//
// It answers from the cache, so a change to one Pod decodes that Pod alone. Pods are in the cache only while there is such a Service.
package backends

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// Tracker relates Services and Pods. It is safe for concurrent use.
type Tracker struct {
	client             resources.Client[*corev1.Service]
	services           *cache.Table[service]
	servicesBySelector *cache.SelectorIndex[service]
	pods               *cache.Table[Pod]
	podsByLabel        *cache.LabelIndex[Pod]
	podsByNode         *cache.Index[string, Pod]
}

// service has the resourceVersion, so that any change to the Service is seen.
type service struct {
	selector        labels.Selector
	resourceVersion string
}

// NewTracker returns a tracker, which holds nothing until a controller uses it.
func NewTracker(registry *resources.Registry) *Tracker {
	t := &Tracker{client: resources.NewClient[*corev1.Service](registry)}
	t.services = resources.NewTable(t.client, func(s *corev1.Service) *service {
		if !HasSelector(s) {
			return nil
		}
		return &service{labels.SelectorFromValidatedSet(s.Spec.Selector), s.ResourceVersion}
	})
	t.servicesBySelector = cache.BySelector(t.services, func(s *service) labels.Selector { return s.selector })
	t.pods = resources.NewTable(resources.NewClient[*corev1.Pod](registry), newPod)
	t.podsByLabel = cache.ByLabel(t.pods, func(p *Pod) sqlstore.Attributes { return p.labels })
	t.podsByNode = cache.ByNode(t.pods, func(p *Pod) string { return p.Node })
	return t
}

// HasSelector reports whether a Service's endpoints are those of Pods.
func HasSelector(s *corev1.Service) bool {
	return len(s.Spec.Selector) > 0 && s.Spec.Type != corev1.ServiceTypeExternalName
}

// Unloader is a cache table of any type.
type Unloader interface{ Unload() }

// Sources make a Service due when it or one of its Pods changes.
// They also unload the Pods, and the controller's own tables, when the last Service with a selector has gone.
func (t *Tracker) Sources(ownTables ...Unloader) []reconcile.Source[reconcile.Key] {
	unloadWhenUnused := reconcile.Source[reconcile.Key]{Subscribe: func(reconcile.Queue[reconcile.Key]) func() {
		return t.services.Subscribe(func([]cache.Change[service]) {
			if t.services.PeekLen() > 0 {
				return
			}
			t.pods.Unload()
			for _, table := range ownTables {
				table.Unload()
			}
		})
	}}
	return []reconcile.Source[reconcile.Key]{reconcile.For(t.services), reconcile.WatchLazily(t.pods, t.servicesOfChange), unloadWhenUnused}
}

func (t *Tracker) servicesOfChange(change cache.Change[Pod]) (services []reconcile.Key) {
	if change.Old != nil {
		services = t.servicesBySelector.PeekMatching(change.Namespace, change.Old.labels)
	}
	if change.New != nil && (change.Old == nil || change.Old.labels != change.New.labels) {
		services = append(services, t.servicesBySelector.PeekMatching(change.Namespace, change.New.labels)...)
	}
	return services
}

// PeekServicesOn returns the Services that have a Pod on a node, perhaps with repeats.
func (t *Tracker) PeekServicesOn(node string) (services []reconcile.Key) {
	for _, pod := range t.podsByNode.Peek(node) {
		services = append(services, t.servicesBySelector.PeekMatching(pod.Namespace, pod.Value.labels)...)
	}
	return services
}

// PeekHasSelector reports whether there is a Service with a selector under a key.
func (t *Tracker) PeekHasSelector(key reconcile.Key) bool { return t.services.Peek(key) != nil }

// Service returns a Service, or nil if there is none. It asks the store, since the cache leaves out a damaged one.
func (t *Tracker) Service(ctx context.Context, key reconcile.Key) (*corev1.Service, error) {
	s, err := t.client.Get(ctx, key)
	return s, reconcile.IgnoreNotFound(err)
}

// Backends returns the Pods that a Service selects, in no order.
func (t *Tracker) Backends(ctx context.Context, s *corev1.Service) ([]Backend, error) {
	pods, err := t.podsByLabel.Select(ctx, s.Namespace, labels.SelectorFromValidatedSet(s.Spec.Selector))
	if err != nil {
		return nil, err
	}
	return backendsOf(s, pods), nil
}

// Pause returns how long a Service should rest after a reconcile that began at some time.
// So a large Service is reconciled less often, and a rollout takes a bounded share of the CPU.
func Pause(began time.Time) time.Duration { return min(4*time.Since(began), 3*time.Second) }
