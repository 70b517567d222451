package reconcile

import (
	"context"
	"sync"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/sqlstore"
)

// Waiter makes a key due once some objects have gone. It is for a controller that finds out only in
// a reconcile what it has to wait for, as the one that empties a namespace does.
type Waiter struct {
	cache *cache.Cache

	mu    sync.Mutex
	queue Queue[Key]
	stops map[Key]func()
}

// NewWaiter returns a waiter. Its Source must be among the controller's.
func NewWaiter(rt *Runtime) *Waiter {
	return &Waiter{cache: rt.Registry.Cache(), stops: map[Key]func(){}}
}

// Source connects the waiter to a controller.
func (w *Waiter) Source() Source[Key] {
	return Source[Key]{Subscribe: func(queue Queue[Key]) func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.queue = queue
		return w.cancelAll
	}}
}

// UntilGone makes key due when the projection holds no object any more, which may be at once. A damaged object counts as held.
// It replaces the key's earlier wait. Call it only from the reconcile of that key.
func (w *Waiter) UntilGone(ctx context.Context, key Key, objects cache.Projection[struct{}]) error {
	w.Cancel(key)
	objects.Damaged = func(*sqlstore.Record) *struct{} { return &struct{}{} }
	table := cache.NewTable(w.cache, objects)
	w.mu.Lock()
	queue := w.queue
	w.stops[key] = table.Subscribe(func([]cache.Change[struct{}]) {
		if table.PeekLen() == 0 {
			queue.Add(key)
		}
	})
	w.mu.Unlock()
	return table.Refresh(ctx)
}

// Cancel ends a key's wait, if it has one. Call it at the start of each reconcile.
func (w *Waiter) Cancel(key Key) {
	w.mu.Lock()
	stop := w.stops[key]
	delete(w.stops, key)
	w.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (w *Waiter) cancelAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, stop := range w.stops {
		stop()
	}
	clear(w.stops)
}
