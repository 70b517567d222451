// Package events records Kubernetes Events for the server's controllers.
//
// Recording never blocks and never fails. Repeats of an Event are merged into one object with a count, an object that
// has too many Events gets few more, and an Event that cannot be written is dropped. A Recorder is safe for concurrent use.
package events

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	recordutil "k8s.io/client-go/tools/record/util"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/reconcile"
)

const (
	// maxPending bounds the Events that wait to be written, and maxRemembered those whose repeats are recognized.
	maxPending, maxRemembered = 1024, 1024
	maxMessageBytes           = 1024
)

// Recorder writes Events in the background, while Run runs.
type Recorder struct {
	events  resources.Client[*corev1.Event]
	now     func() time.Time
	writer  *reconcile.Controller[reconcile.Key]
	dropped prometheus.Counter

	mu         sync.Mutex
	correlator *record.EventCorrelator
	// pending has the newest count of each Event that has yet to be written.
	pending map[reconcile.Key]*corev1.Event
	// lastSuffix keeps names apart when the clock stands still or goes back.
	lastSuffix int64
}

// NewRecorder returns the server's one recorder.
func NewRecorder(rt *reconcile.Runtime) *Recorder {
	r := &Recorder{
		events: resources.NewClient[*corev1.Event](rt.Registry), now: rt.Now,
		dropped: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "coracle_events_dropped_total", Help: "Events of the server's own that could not be written.",
		}),
		correlator: record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{LRUCacheSize: maxRemembered}),
		pending:    map[reconcile.Key]*corev1.Event{},
	}
	rt.Metrics.MustRegister(r.dropped)
	r.writer = reconcile.New(rt, reconcile.Options[reconcile.Key]{Name: "event-recorder", Reconcile: r.flush, OnEveryServer: true})
	return r
}

// Run writes the Events until ctx ends.
func (r *Recorder) Run(ctx context.Context) error { return r.writer.Run(ctx) }

// Component records Events in the name of one controller.
type Component struct {
	recorder *Recorder
	name     string
}

// For returns the recorder for a controller. Use the name of the stock one, such as "endpoint-controller".
func (r *Recorder) For(component string) Component { return Component{r, component} }

// Normal records something that has gone as it should. The object must have its kind, as any from a client does.
func (c Component) Normal(about resources.Object, reason, format string, args ...any) {
	c.recorder.record(c.newEvent(about, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)))
}

// Warning records something that has gone wrong.
func (c Component) Warning(about resources.Object, reason, format string, args ...any) {
	c.recorder.record(c.newEvent(about, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...)))
}

func (c Component) newEvent(about resources.Object, eventType, reason, message string) *corev1.Event {
	apiVersion, kind := about.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	now := metav1.NewTime(c.recorder.now())
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(about.GetNamespace(), metav1.NamespaceDefault)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: apiVersion, Kind: kind, Namespace: about.GetNamespace(), Name: about.GetName(),
			UID: about.GetUID(), ResourceVersion: about.GetResourceVersion(),
		},
		Type: eventType, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], ""),
		Source: corev1.EventSource{Component: c.name}, ReportingController: c.name,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

func (r *Recorder) record(event *corev1.Event) {
	if !r.events.IsServed() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastSuffix = max(r.lastSuffix+1, event.FirstTimestamp.UnixNano())
	event.Name = recordutil.GenerateEventName(event.InvolvedObject.Name, r.lastSuffix)
	merged, _ := r.correlator.EventCorrelate(event) // an error concerns only the patch, which is not used
	if merged.Skip {
		return
	}
	// An Event that combines several is made anew, with the times of the correlator's own clock.
	merged.Event.LastTimestamp, merged.Event.ReportingController = event.LastTimestamp, event.ReportingController
	if merged.Event.Count == 1 {
		merged.Event.FirstTimestamp = event.FirstTimestamp
	}
	key := resources.KeyOf(merged.Event)
	if len(r.pending) >= maxPending && r.pending[key] == nil {
		r.dropped.Inc()
		return
	}
	r.pending[key] = merged.Event
	r.writer.Add(key)
}

// flush makes one attempt at an Event. To retry would add to the load of a server that is in trouble already.
func (r *Recorder) flush(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	r.mu.Lock()
	event := r.pending[key]
	delete(r.pending, key)
	r.mu.Unlock()
	if event != nil && r.write(ctx, event) != nil {
		r.dropped.Inc()
	}
	return reconcile.Result{}, nil
}

func (r *Recorder) write(ctx context.Context, event *corev1.Event) error {
	if event.Count > 1 {
		err := r.events.Edit(ctx, resources.KeyOf(event), func(stored *corev1.Event) error {
			stored.Count, stored.LastTimestamp, stored.Message = event.Count, event.LastTimestamp, event.Message
			return nil
		})
		if !apierrors.IsNotFound(err) {
			return err
		}
	}
	_, err := r.events.Create(ctx, event)
	return err
}
