package sqlstore

import (
	"context"
	"slices"
)

// history is the span of revisions that can be read.
type history struct{ watermark, head int64 }

const historyQuery = `SELECT watermark, ` + newestRevision + ` FROM state`

func (db session) history() (history, error) {
	var h history
	err := db.row(historyQuery).Scan(&h.watermark, &h.head)
	return h, err
}

func (h history) check(revision int64) error {
	switch {
	case revision < h.watermark:
		return ErrCompacted
	case revision > h.head:
		return ErrFuture
	}
	return nil
}

// Head returns the newest revision that the store has noticed, and a channel that closes when it notices a newer one.
// It can trail a commit that has been acknowledged; Bounds cannot.
func (s *Store) Head() (int64, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.advanced == nil {
		s.advanced = make(chan struct{})
	}
	return s.head, s.advanced
}

// Bounds asks the database for the oldest and the newest revision that can be listed or watched from.
func (s *Store) Bounds(ctx context.Context) (oldest, newest int64, err error) {
	if s.sharing != nil {
		err = s.Sync(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.sharing.watermark, s.head, err
	}
	var kept history
	err = s.readers.use(ctx, func(db session) (err error) {
		kept, err = db.history()
		return err
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(kept.head, kept.head)
	return kept.watermark, kept.head, err
}

// noteCommitted moves the head past a batch.
func (s *Store) noteCommitted(batch []*pendingWrite, uptime int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range batch {
		if w.err != nil {
			continue
		}
		// Bounds or Sync may have been here first, and Sync further.
		s.lastChange[w.Record.Resource] = max(s.lastChange[w.Record.Resource], w.revision)
		if w.revision > s.head {
			s.headUptime = uptime
			if w.retagged || w.Operation == Delete {
				s.lastChange[tagChanges] = w.revision
				s.endTagLull()
			}
			s.advance(w.revision, w.revision-1)
		}
	}
}

// lull is a span of the log in which TagChanges has nothing to find.
type lull struct {
	ended   chan struct{}
	through int64
}

// AwaitChanges waits until there may be some after a revision, and is not woken by other commits.
// It returns the revision from which to ask for them.
func (v TagIndex) AwaitChanges(ctx context.Context, after int64) (int64, error) {
	s := v.store
	s.mu.Lock()
	if after < s.seenFrom || s.lastChange[tagChanges] > after {
		s.mu.Unlock()
		return after, nil
	}
	if s.tagLull == nil {
		s.tagLull = &lull{ended: make(chan struct{})}
	}
	current := s.tagLull
	s.mu.Unlock()
	select {
	case <-current.ended:
		return max(after, current.through), nil
	case <-ctx.Done():
		return after, ctx.Err()
	}
}

// endTagLull comes before the head moves past the change. The caller holds mu.
func (s *Store) endTagLull() {
	if s.tagLull != nil {
		s.tagLull.through = s.head
		close(s.tagLull.ended)
		s.tagLull = nil
	}
}

// isQuiet reports whether the log is known to hold no change to some resources in a span, which spares a read.
func (s *Store) isQuiet(resources []string, after, through int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return after >= s.seenFrom && through <= s.head &&
		!slices.ContainsFunc(resources, func(resource string) bool { return s.lastChange[resource] > after })
}

// advance moves the head, past changes that are unknown up to unseenThrough. The caller holds mu.
func (s *Store) advance(head, unseenThrough int64) {
	if head <= s.head {
		return
	}
	if unseenThrough > s.head {
		s.seenFrom = unseenThrough
		s.endTagLull()
	}
	s.head = head
	if s.advanced != nil {
		close(s.advanced)
		s.advanced = nil
	}
}
