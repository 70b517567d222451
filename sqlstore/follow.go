package sqlstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Follower tracks the changes to one resource that its owner has yet to read. The writer records each change in it
// before the write is acknowledged, and Sync does the same for other servers' writes. So a copy whose follower
// is not behind holds every acknowledged write, and finding that out costs one atomic load.
type Follower struct {
	store    *Store
	resource string
	changed  func()
	isBehind atomic.Bool

	mu             sync.Mutex
	after, through int64 // the span of the log that has yet to be read
}

// Follow returns a follower of the changes from now on. The writer calls changed for each, so it must not block.
func (s *Store) Follow(resource string, changed func()) *Follower {
	f := &Follower{store: s.For(resource), resource: resource, changed: changed}
	f.store.editFollowers(resource, func(followers []*Follower) []*Follower { return append(followers, f) })
	return f
}

// Close stops the following.
func (f *Follower) Close() {
	f.store.editFollowers(f.resource, func(followers []*Follower) []*Follower {
		return slices.DeleteFunc(followers, func(other *Follower) bool { return other == f })
	})
}

// editFollowers works on a copy, because the writer reads the followers without a lock.
func (s *Store) editFollowers(resource string, edit func([]*Follower) []*Follower) {
	s.mu.Lock()
	defer s.mu.Unlock()
	followers := map[string][]*Follower{}
	if old := s.followers.Load(); old != nil {
		followers = maps.Clone(*old)
	}
	followers[resource] = edit(slices.Clone(followers[resource]))
	if len(followers[resource]) == 0 {
		delete(followers, resource)
	}
	s.followers.Store(&followers)
}

// tellFollowers also notes the batch's uptime as saved, if any of it was written.
func (s *Store) tellFollowers(batch []*pendingWrite, uptime int64) {
	followers := s.followers.Load()
	for _, w := range batch {
		if w.err != nil {
			continue
		}
		if raise(&s.savedUptime, uptime); followers != nil {
			for _, f := range (*followers)[w.Record.Resource] {
				f.note(w.revision, w.revision)
			}
		}
	}
}

// note takes a span of the log that has changes. Spans come in order, and may overlap.
func (f *Follower) note(first, last int64) {
	f.mu.Lock()
	if last > f.through {
		if f.after == f.through {
			f.after = max(f.after, first-1)
		}
		f.through = last
		f.isBehind.Store(true)
	}
	f.mu.Unlock()
	f.changed()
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
	query := ChangeQuery{After: f.after, Through: f.through, Resources: []string{f.resource}, MaxBytes: exportPageBytes}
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
