package sqlstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/fields"
)

// Follower is for a copy of one resource that must never trail an acknowledged write. The writer tells it where in
// the log the resource has changed, before any reply goes out, so finding that there is nothing to read costs one load.
// Sync does the same for the writes of other stores.
type Follower struct {
	store    *Store
	resource string
	changed  func()
	isBehind atomic.Bool
	isLoaded bool // whether the copy can go on from after

	mu             sync.Mutex
	after, through int64 // the span of the log that has yet to be read
}

// Follow returns a follower, which lasts as long as the store. The first Refresh loads the copy.
// The writer calls changed for each change, so that must only take note.
func (s *Store) Follow(resource string, changed func()) *Follower {
	s = s.For(resource)
	f := &Follower{store: s, resource: resource, changed: changed}
	s.mu.Lock()
	defer s.mu.Unlock()
	followers := map[string][]*Follower{}
	if old := s.followers.Load(); old != nil {
		followers = maps.Clone(*old)
	}
	followers[resource] = append(slices.Clip(followers[resource]), f)
	s.followers.Store(&followers)
	return f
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

func (f *Follower) reached(revision int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.after, f.through = max(f.after, revision), max(f.through, revision)
	f.isBehind.Store(f.after < f.through)
}

// IsBehind reports whether Refresh has changes to read.
func (f *Follower) IsBehind() bool { return f.isBehind.Load() }

// Refresh shows apply the changes that had been committed when it was called. One goroutine at a time may call it.
// Before that it calls reload, which makes the copy anew with Load: the first time, after apply has failed, and
// whenever the log no longer reaches back far enough.
func (f *Follower) Refresh(ctx context.Context, reload func(context.Context) error, apply func(*Change) error) error {
	for {
		var err error
		if !f.isLoaded {
			err = reload(ctx)
			f.isLoaded = err == nil
		}
		if err == nil {
			err = f.catchUp(ctx, apply)
		}
		if !errors.Is(err, ErrCompacted) {
			return err
		}
		f.isLoaded = false
	}
}

// Load visits every object as of one revision, from which Refresh then goes on.
// It leaves out those that are damaged, and shows each of them to damaged as a DamagedError has it.
func (f *Follower) Load(ctx context.Context, visit func(*Record) error, damaged func(*Record)) error {
	return f.load(ctx, ListQuery{}, visit, func(listed Record) {
		// Only a get finds out which attributes are left. Without them, the caller assumes the worst.
		_, err := f.store.Get(ctx, listed.Key)
		if found, isDamaged := errors.AsType[*DamagedError](err); isDamaged {
			listed = found.Record
		}
		damaged(&listed)
	})
}

// LoadAttributes is Load without the bodies, and with the labels and fields.
func (f *Follower) LoadAttributes(ctx context.Context, visit func(*Record) error) error {
	return f.load(ctx, ListQuery{OmitBodies: true, Selection: Selection{Fields: fields.Everything()}}, visit, func(Record) {})
}

func (f *Follower) load(ctx context.Context, query ListQuery, visit func(*Record) error, damaged func(Record)) error {
	query.Resource, query.AllNamespaces, query.MaxBytes = f.resource, true, exportPageBytes
	for {
		page, err := f.store.List(ctx, query)
		for i := 0; i < len(page.Records) && err == nil; i++ {
			err = visit(&page.Records[i])
		}
		if err != nil {
			return err
		}
		for _, record := range page.Damaged {
			damaged(record)
		}
		if query.Revision, query.From = page.Revision, page.Next; page.Next == "" {
			f.reached(page.Revision)
			return nil
		}
	}
}

func (f *Follower) catchUp(ctx context.Context, apply func(*Change) error) error {
	f.mu.Lock()
	query := ChangeQuery{After: f.after, Through: f.through, Resources: []string{f.resource}, MaxBytes: exportPageBytes}
	f.mu.Unlock()
	for query.After < query.Through {
		changes, through, err := f.store.Changes(ctx, query)
		if err != nil {
			return err
		}
		for i := range changes {
			if changes[i].New.Resource != f.resource {
				continue
			}
			if err := apply(&changes[i]); err != nil {
				f.isLoaded = false // or this change would stand in the way even once its object is mended
				return err
			}
		}
		query.After = through
		f.reached(through)
	}
	return nil
}
