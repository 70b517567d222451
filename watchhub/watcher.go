package watchhub

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/sqlstore"
)

// Request describes a watch.
type Request struct {
	Selection sqlstore.Selection
	// After is the last revision that the caller has seen. Zero means the newest.
	After int64
	// InitialEvents starts with an Added event for each object as of the newest revision, oldest
	// version first, and then a bookmark. After then only has to be in the past.
	InitialEvents bool
	// BookmarkInterval is the time between bookmarks. Zero means that there are none at all.
	BookmarkInterval time.Duration
	// BatchBytes, if set, makes the batches smaller than usual.
	BatchBytes int
}

// Watcher is one open watch.
type Watcher struct {
	hub       *Hub
	feed      *feed
	selection sqlstore.Selection
	wake      chan struct{} // for Next

	// Hub.mu guards these three. Every event up to cursor has been handed out.
	// Unless isBehind is set, there is no event for this watcher between cursor and Hub.polled.
	cursor   int64
	isBehind bool
	ready    func()

	initial           *initialEvents // nil once they are sent
	batch             []*Event
	batchBytes        int
	isReadingDirectly bool

	bookmarkInterval time.Duration
	bookmarkTimer    *time.Timer
	bookmarkDue      atomic.Bool
}

// Watch opens a watch, or fails with sqlstore.ErrCompacted, sqlstore.ErrFuture or ErrBusy. The caller closes it.
func (h *Hub) Watch(ctx context.Context, request Request) (*Watcher, error) {
	h = h.hubFor(request.Selection.Resource)
	oldest, newest, err := h.store.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	w := &Watcher{
		hub: h, selection: request.Selection, ready: func() {}, cursor: request.After, isBehind: true,
		bookmarkInterval: request.BookmarkInterval, batchBytes: cmp.Or(request.BatchBytes, maxBatchBytes),
	}
	switch {
	case request.After > newest:
		return nil, sqlstore.ErrFuture
	case request.InitialEvents:
		if w.initial, err = h.listInitial(ctx, request.Selection); err != nil {
			return nil, err
		}
		w.cursor = w.initial.listedAt
	case request.After == 0:
		w.cursor = newest
	case request.After < oldest:
		return nil, sqlstore.ErrCompacted
	default:
		if err := h.store.CheckNotLost(ctx, request.After); err != nil {
			return nil, err
		}
	}
	h.add(w)
	if w.bookmarkInterval > 0 {
		w.bookmarkTimer = time.AfterFunc(w.bookmarkInterval, func() {
			w.bookmarkDue.Store(true)
			w.notifyReady()
		})
	}
	return w, nil
}

func (w *Watcher) notifyReady() {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.ready()
}

// Close ends the watch.
func (w *Watcher) Close() {
	if w.bookmarkTimer != nil {
		w.bookmarkTimer.Stop()
	}
	w.dropInitial()
	w.hub.remove(w)
}

// Next waits for one or more events. It fails with sqlstore.ErrCompacted if the watcher has fallen behind the log.
func (w *Watcher) Next(ctx context.Context) (events []*Event, err error) {
	if w.wake == nil {
		w.wake = make(chan struct{}, 1)
		w.OnReady(func() {
			select {
			case w.wake <- struct{}{}:
			default:
			}
		})
	}
	for err == nil && len(events) == 0 {
		select {
		case <-w.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		err = w.Step(ctx, func(batch []*Event) error {
			events = slices.Clone(batch)
			return nil
		})
	}
	return events, err
}

// OnReady is for a caller that uses Step instead of Next. ready is called now, and whenever
// another Step is due. That happens on any goroutine and under a lock, so ready must neither block nor call the hub.
func (w *Watcher) OnReady(ready func()) {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.ready = ready
	ready()
}

// Step passes deliver the next events, if there are any, without waiting for more. The slice is valid until
// deliver returns. It fails with deliver's error, or as Next does.
func (w *Watcher) Step(ctx context.Context, deliver func([]*Event) error) error {
	defer w.releaseBatch()
	caughtUp, err := w.fillBatch(ctx)
	if errors.Is(err, sqlstore.ErrUnavailable) { // the cursor stays where it is
		time.AfterFunc(outageRetryInterval, w.notifyReady)
		return nil
	}
	if !caughtUp {
		w.ready()
	}
	if err != nil {
		return err
	}
	if w.initial == nil && w.bookmarkDue.Load() {
		w.bookmarkDue.Store(false)
		w.batch = append(w.batch, w.Bookmark())
		w.bookmarkTimer.Reset(w.bookmarkInterval)
	}
	if len(w.batch) == 0 {
		return nil
	}
	return deliver(w.batch)
}

// Bookmark returns a bookmark for the events handed out so far, or nil while initial events remain.
func (w *Watcher) Bookmark() *Event {
	if w.initial != nil {
		return nil
	}
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	if !w.isBehind {
		w.cursor = max(w.cursor, w.hub.polled)
	}
	return &Event{Type: watch.Bookmark, Record: sqlstore.Record{Revision: w.cursor}}
}

// markBehind tells a waiting watcher that it has something to read after a revision. The caller holds Hub.mu.
func (w *Watcher) markBehind(after int64) {
	if !w.isBehind {
		w.cursor = max(w.cursor, after)
		w.isBehind = true
		w.ready()
	}
}
