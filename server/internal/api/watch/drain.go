package watch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/watchhub"
)

// drain ends the watch of a custom resource whose definition has changed or gone, but only once it has sent all earlier events.
// The deletes of a definition's objects come just before its own, and a slow client must get them too.
type drain struct {
	// definition ends when the definition changes.
	definition context.Context
	// lastRevision is zero until then. From then on it is the revision that the watch must reach.
	lastRevision atomic.Int64
	ready        func()
}

// arm has ready called when the definition changes.
func (d *drain) arm(w *Watch, ready func()) {
	d.ready = ready
	stop := context.AfterFunc(d.definition, func() {
		store := w.server.options.Store
		_, committed, _ := store.Bounds(w.ctx) // the head may not have reached the definition's change yet
		head, _ := store.Head()
		d.lastRevision.Store(max(head, committed))
		ready()
	})
	context.AfterFunc(w.ctx, func() { stop() })
}

// isDone reports whether the definition has changed, and all earlier events have been sent.
func (d *drain) isDone(watcher *watchhub.Watcher) bool {
	last := d.lastRevision.Load()
	if last == 0 {
		return false
	}
	if sent := watcher.Bookmark(); sent != nil && sent.Record.Revision >= last {
		return true
	}
	time.AfterFunc(10*time.Millisecond, d.ready) // the hub wakes no watcher when it passes a change to another resource
	return false
}
