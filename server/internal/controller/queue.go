package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// queue holds the keys that are due for a look, each once however often it is added.
type queue = workqueue.TypedRateLimitingInterface[sqlstore.Key]

func newQueue() queue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[sqlstore.Key](10*time.Millisecond, time.Minute))
}

// drive reconciles the keys that some feeders add to a queue, one at a time, until ctx ends or a feeder fails.
// While a reconcile waits for a webhook, others may run.
func (s *Set) drive(ctx context.Context, due queue, reconcile func(context.Context, sqlstore.Key) error, feeders ...func(context.Context) error) error {
	feeding, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, due.ShutDown)
	for _, feed := range feeders {
		feeding.Go(func() error { return feed(ctx) })
	}
	var turn worker
	var reconciling errgroup.Group
	reconciling.SetLimit(mostWaiting)
	working := resources.WithYielder(ctx, &turn)
	for key, isOver := due.Get(); !isOver && ctx.Err() == nil; key, isOver = due.Get() {
		left := make(chan struct{})
		reconciling.Go(func() error {
			turn.Lock()
			defer turn.Yield()
			turn.left = left
			s.settle(ctx, due, key, reconcile(working, key))
			return nil
		})
		<-left
	}
	return errors.Join(reconciling.Wait(), feeding.Wait())
}

// mostWaiting bounds the keys of one controller that are waiting for webhooks.
const mostWaiting = 64

// worker is held by the one reconcile of a controller that is running.
type worker struct {
	sync.Mutex
	left chan struct{} // closed the first time that the newest reconcile lets go, so that the next key is taken no sooner
}

func (w *worker) Yield() {
	if w.left != nil {
		close(w.left)
		w.left = nil
	}
	w.Unlock()
}

func (w *worker) Resume(context.Context) error {
	w.Lock()
	return nil
}

// settle ends a key's turn, and has it come again if it failed.
func (s *Set) settle(ctx context.Context, due queue, key sqlstore.Key, err error) {
	if !isRace(err) {
		err = s.dropRefusal(key, err)
	}
	if err == nil {
		due.Forget(key)
	} else if due.AddRateLimited(key); !isRace(err) && !sqlstore.IsTransient(err) && ctx.Err() == nil {
		s.Logger.Error("a controller failed; it will try again", "resource", key.Resource, "namespace", key.Namespace, "name", key.Name, "error", err)
	}
	due.Done(key)
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// dropRefusal returns only an error that could pass by itself. A refused write waits for the object's next change.
func (s *Set) dropRefusal(key sqlstore.Key, err error) error {
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		s.Logger.Warn("a controller's write was refused", "resource", key.Resource, "namespace", key.Namespace, "name", key.Name, "error", err)
	default:
		return err
	}
	return nil
}

// follow returns a feeder that shows handle each selected object, and then each change.
func (s *Set) follow(selection sqlstore.Selection, handle func(*watchhub.Event) error) func(context.Context) error {
	return func(ctx context.Context) error {
		watcher, err := s.Hub.Watch(ctx, watchhub.Request{Selection: selection, InitialEvents: true})
		if err != nil {
			return err
		}
		defer watcher.Close()
		for {
			events, err := watcher.Next(ctx)
			if err != nil {
				return err
			}
			for _, event := range events {
				if err := handle(event); err != nil {
					return err
				}
			}
		}
	}
}

// enqueueAll is follow for a controller that wants to look at everything that changes.
func (s *Set) enqueueAll(selection sqlstore.Selection, due queue) func(context.Context) error {
	return s.follow(selection, func(event *watchhub.Event) error {
		due.Add(event.Record.Key)
		return nil
	})
}

// triggers are the notifications that bring keys back to a queue. One reconcile at a time uses them.
type triggers struct {
	hub   *watchhub.Hub
	stops map[sqlstore.Key][]func()
}

func (s *Set) newTriggers() triggers { return triggers{s.Hub, map[sqlstore.Key][]func(){}} }

// set replaces a key's triggers. The caller reads the selections afterwards, and so misses nothing.
func (t triggers) set(key sqlstore.Key, changed func(), selections ...sqlstore.Selection) {
	old := t.stops[key]
	delete(t.stops, key)
	for _, selection := range selections {
		t.stops[key] = append(t.stops[key], t.hub.Notify(selection, changed))
	}
	for _, stop := range old {
		stop()
	}
}

func (t triggers) clear() {
	for key := range t.stops {
		t.set(key, nil)
	}
}
