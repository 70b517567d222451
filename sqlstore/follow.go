package sqlstore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Follower tracks the changes to one resource that its owner has yet to read. The writer records each change in it
// before the write is acknowledged, and Sync does the same for other servers' writes. So a copy whose follower
// is not behind holds every acknowledged write, and finding that out costs one atomic load.
type Follower struct {
	store       *Store
	resource    string
	unsubscribe func()
	isBehind    atomic.Bool

	mu             sync.Mutex
	after, through int64 // the span of the log that has yet to be read
}

// Follow returns a follower of the changes from now on. The writer calls changed for each, so it must not block.
func (s *Store) Follow(resource string, changed func()) *Follower {
	f := &Follower{store: s.For(resource), resource: resource}
	f.unsubscribe = f.store.state.Subscribe(resource, func(span logstate.Span) {
		f.markUnread(span)
		changed()
	})
	return f
}

// Close stops the following.
func (f *Follower) Close() { f.unsubscribe() }

func (f *Follower) markUnread(span logstate.Span) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if span.Last <= f.through {
		return
	}
	if f.after == f.through {
		f.after = max(f.after, span.First-1)
	}
	f.through = span.Last
	f.isBehind.Store(true)
}

// SkipTo marks the changes up to a revision as read. Call it once the copy holds a list of that revision.
func (f *Follower) SkipTo(revision int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.after, f.through = max(f.after, revision), max(f.through, revision)
	f.isBehind.Store(f.after < f.through)
}

// IsBehind reports whether there are changes to read. It stays true until Read has applied them.
func (f *Follower) IsBehind() bool { return f.isBehind.Load() }

// Read passes the unread changes to apply, in order and a page at a time. One goroutine at a time may call it.
// After ErrCompacted the owner has to list the resource again and call SkipTo.
func (f *Follower) Read(ctx context.Context, apply func([]Change)) error {
	f.mu.Lock()
	query := ChangeQuery{After: f.after, Through: f.through, Resources: []string{f.resource}, MaxBytes: tables.PageBytes}
	f.mu.Unlock()
	for query.After < query.Through {
		changes, through, err := f.store.Changes(ctx, query)
		if err != nil {
			return err
		}
		apply(slices.DeleteFunc(changes, func(c Change) bool { return c.New.Resource != f.resource }))
		query.After = through
		f.SkipTo(through)
	}
	return nil
}
