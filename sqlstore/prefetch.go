package sqlstore

import (
	"errors"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// batchReads answers what the writes of a batch need to know, with the batch's earlier writes taken into account.
type batchReads interface {
	lookUp(key Key) (tables.IndexEntry, error)
	isTagged(tag Tag) (bool, error)
	// checkFence returns the fence's error if it does not hold.
	checkFence(fence *backend.Fence) error
	// update is told of each write that has been applied.
	update(key Key, entry tables.IndexEntry, tags record.TagDiff)
}

// directReads asks the database each time, which is cheapest on SQLite.
type directReads struct{ db backend.Conn }

func (r directReads) lookUp(key Key) (tables.IndexEntry, error) { return tables.LookUp(r.db, key) }

func (r directReads) isTagged(tag Tag) (bool, error) { return tables.IsTagged(r.db, tag) }

func (r directReads) checkFence(fence *backend.Fence) error {
	var violation error
	if err := errors.Join(fence.QueueCheck(r.db, func() { violation = fence.Err }), r.db.Flush()); err != nil {
		return err
	}
	return violation
}

func (directReads) update(Key, tables.IndexEntry, record.TagDiff) {}

// prefetchedReads has all that a batch needs to know, read under the write lock and kept up to date in memory.
// So on PostgreSQL the batch's reads take one round trip, and its writes and its commit another.
type prefetchedReads struct {
	entries map[Key]*tables.IndexEntry
	tagged  map[Tag]bool
	fences  map[*backend.Fence]error
}

// prefetch also returns the revision that the batch's first write follows. It may add writes to the batch.
func (s *Store) prefetch(db backend.Conn, b *batch) (_ *prefetchedReads, head int64, err error) {
	r := &prefetchedReads{entries: map[Key]*tables.IndexEntry{}, tagged: map[Tag]bool{}, fences: map[*backend.Fence]error{}}
	if err := r.queue(db, b.writes); err != nil {
		return nil, 0, err
	}
	if head, err = s.coordinator.BeginBatch(db); err != nil {
		return nil, 0, err
	}
	// Writes that came during the wait for the lock are worth another round trip, or they would have to wait for it all over again.
	if err := r.queue(db, s.takeQueued(b)); err != nil {
		return nil, 0, err
	}
	return r, head, db.Flush()
}

// queue queues the reads for some writes.
func (r *prefetchedReads) queue(db backend.Conn, writes []*pendingWrite) error {
	var errs []error
	for _, w := range writes {
		for _, key := range []Key{w.Record.Key, w.Guard.Key, w.Definition.Key} {
			if r.entries[key] != nil {
				continue
			}
			r.entries[key] = new(tables.IndexEntry)
			if key != (Key{}) {
				errs = append(errs, tables.QueueLookUp(db, key, r.entries[key]))
			}
		}
		for _, tag := range w.Record.Fields.Tags() {
			if tag.IsExclusive() {
				errs = append(errs, tables.QueueIsTagged(db, tag, func(found bool) { r.tagged[tag] = found }))
			}
		}
		for _, fence := range w.fences {
			if _, isQueued := r.fences[fence]; !isQueued {
				r.fences[fence] = nil
				errs = append(errs, fence.QueueCheck(db, func() { r.fences[fence] = fence.Err }))
			}
		}
	}
	return errors.Join(errs...)
}

func (r *prefetchedReads) lookUp(key Key) (tables.IndexEntry, error) { return *r.entries[key], nil }

func (r *prefetchedReads) isTagged(tag Tag) (bool, error) { return r.tagged[tag], nil }

func (r *prefetchedReads) checkFence(fence *backend.Fence) error { return r.fences[fence] }

func (r *prefetchedReads) update(key Key, entry tables.IndexEntry, tags record.TagDiff) {
	*r.entries[key] = entry
	for _, tag := range tags.Added {
		r.tagged[tag] = true
	}
	for _, tag := range tags.Removed {
		r.tagged[tag] = false
	}
}
