package api

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/watchhub"
)

// lastEvents ends a watch whose definition has changed or gone, once it has sent all that came before.
// The deletes of a definition's objects come just before its own, and a slow client must get them too.
type lastEvents struct {
	lifetime context.Context
	through  atomic.Int64 // set when the lifetime has ended
	ready    func()
}

func (l *lastEvents) await(s *watchStream, ready func()) {
	l.ready = ready
	stop := context.AfterFunc(l.lifetime, func() {
		_, committed, _ := s.handler.Store.Bounds(s.ctx) // the head may not have reached the definition's change yet
		head, _ := s.handler.Store.Head()
		l.through.Store(max(head, committed))
		ready()
	})
	context.AfterFunc(s.ctx, func() { stop() })
}

func (l *lastEvents) areSent(watcher *watchhub.Watcher) bool {
	through := l.through.Load()
	if through == 0 {
		return false
	}
	if sent := watcher.Bookmark(); sent != nil && sent.Record.Revision >= through {
		return true
	}
	time.AfterFunc(10*time.Millisecond, l.ready) // the hub wakes nobody for passing a change to something else
	return false
}
