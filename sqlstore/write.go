package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
)

// A transaction is bounded so that no write waits long behind it.
const (
	maxBatchWrites = 256
	maxBatchBytes  = 4 << 20
)

// Operation is what a change does to its key. The values are stored.
type Operation int

// The operations.
const (
	Create Operation = 1
	Update Operation = 2
	Delete Operation = 3
)

const encodingJSON = 0

// Write is a conditional change to one key.
type Write struct {
	Operation Operation
	// Record is the new version; a Delete needs only its key.
	// Its Revision is the one that the key must be at, and zero for a Create.
	Record Record
	// Guard, if it has a revision, is another key that must still be at that revision.
	Guard Guard
}

// Guard is a key at a revision.
type Guard struct {
	Key      Key
	Revision int64
}

type pendingWrite struct {
	Write
	revision int64
	retagged bool
	err      error
	done     chan struct{}
}

// Commit makes a write durable and returns its revision, or fails with ErrConflict, ErrGuard or ErrTaken.
// If ctx ends first, the write may still be committed.
func (s *Store) Commit(ctx context.Context, write Write) (int64, error) {
	if (write.Operation == Create) != (write.Record.Revision == 0) {
		return 0, ErrConflict
	}
	pending := &pendingWrite{Write: write, done: make(chan struct{})}
	select {
	case s.queue <- pending:
	case <-s.stopped:
		return 0, ErrStopped
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	select {
	case <-pending.done:
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-s.stopped:
		select {
		case <-pending.done:
		default:
			return 0, ErrStopped
		}
	}
	return pending.revision, pending.err
}

func (s *Store) writeLoop(ctx context.Context) {
	const commitOverhead = 8 * pageSize
	var batch []*pendingWrite
	sinceWALCheck := 0
	for commits := 0; ; commits++ {
		// Yielding costs a lone writer time, so while it finds nobody it is tried only now and then.
		expectCompany := len(batch) > 1 || commits%8 == 0
		select {
		case <-ctx.Done():
			return
		case first := <-s.queue:
			batch = append(batch[:0], first)
		}
		size := batch[0].Record.size()
		for len(batch) < maxBatchWrites && size < maxBatchBytes && (len(s.queue) > 0 || expectCompany && s.yieldForMore()) {
			next := <-s.queue
			batch, size = append(batch, next), size+next.Record.size()
		}
		s.commitBatch(context.WithoutCancel(ctx), batch)
		clear(batch)

		if sinceWALCheck += size + commitOverhead; sinceWALCheck > checkpointBytes {
			sinceWALCheck = 0
			if err := s.boundWAL(ctx); err != nil && ctx.Err() == nil {
				s.options.Logger.Error("checkpoint failed", "error", err)
			}
		}
	}
}

// yieldForMore never waits, but lets the goroutines that are ready run first: the scheduler favours
// the writer that a request has just woken, and on one core every batch would be of one write.
func (s *Store) yieldForMore() bool {
	runtime.Gosched()
	return len(s.queue) > 0
}

func (s *Store) commitBatch(ctx context.Context, batch []*pendingWrite) {
	tx := transaction{uptime: s.Uptime().Milliseconds(), garbage: s.garbage.Load()}
	err := s.writer.transact(ctx, func(db session) error {
		tx.db = db
		for _, pending := range batch {
			pending.revision, pending.err = tx.apply(pending)
			if err := pending.err; err != nil && !errors.Is(err, ErrConflict) && !errors.Is(err, ErrGuard) && !errors.Is(err, ErrTaken) {
				return err
			}
		}
		return nil
	})
	if err == nil {
		s.garbage.Store(tx.garbage)
		s.compactIfOvergrown()
		// The goroutine woken last runs first, so the poller is not held up by the replies.
		defer s.noteCommitted(batch)
	}
	for _, pending := range batch {
		if err != nil {
			pending.revision, pending.err = 0, fmt.Errorf("commit: %w", err)
		}
		close(pending.done)
	}
}

// transaction is one batch in the making.
type transaction struct {
	db              session
	uptime, garbage int64
	held            Guard // the last guard found to hold; neighbours in a batch mostly share one
}

// latestRow is what the latest table says of a key. It is zero for an unknown key.
type latestRow struct {
	revision, size int64
	live           bool
	fields         Attributes
}

func (r latestRow) liveRevision() int64 {
	if r.live {
		return r.revision
	}
	return 0
}

func (tx *transaction) lookUp(key Key) (row latestRow, err error) {
	const query = `
		SELECT revision, live, fields, (SELECT ifnull(length(body), 0) FROM log WHERE log.revision = latest.revision)
		FROM latest WHERE resource = ? AND key = ?`
	err = tx.db.row(query, key.Resource, key.path()).Scan(&row.revision, &row.live, (*string)(&row.fields), &row.size)
	if errors.Is(err, sql.ErrNoRows) {
		return latestRow{}, nil
	}
	return row, err
}

func (tx *transaction) checkGuard(guard Guard) error {
	if guard.Revision == 0 || guard == tx.held {
		return nil
	}
	row, err := tx.lookUp(guard.Key)
	if err != nil {
		return err
	}
	if row.liveRevision() != guard.Revision {
		return ErrGuard
	}
	tx.held = guard
	return nil
}

func (tx *transaction) apply(w *pendingWrite) (int64, error) {
	const appendLog = `
		INSERT INTO log (resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	const setLatest = `
		INSERT OR REPLACE INTO latest (resource, key, revision, live, uptime, labels, fields)
		VALUES (?, ?, ?, ?, ?, ?, ?)`

	if err := tx.checkGuard(w.Guard); err != nil {
		return 0, err
	}
	r := w.Record
	previous, err := tx.lookUp(r.Key)
	if err != nil {
		return 0, err
	}
	if previous.liveRevision() != r.Revision {
		return 0, ErrConflict
	}
	if w.Operation == Delete {
		r = Record{Key: r.Key}
	}
	if w.retagged, err = tx.retag(r.Key, previous.fields, r.Fields); err != nil {
		return 0, err
	}
	if r.Key == tx.held.Key {
		tx.held = Guard{}
	}
	if previous.live {
		tx.garbage += max(previous.size, 1)
	}
	path, labels, fields := r.path(), string(r.Labels), string(r.Fields)
	result, err := tx.db.exec(appendLog,
		r.Resource, path, int64(w.Operation), previous.revision, tx.uptime, tx.garbage, labels, fields, int64(encodingJSON), r.Body)
	if err != nil {
		return 0, err
	}
	revision, err := result.LastInsertId()
	if err != nil {
		return 0, err
	}
	_, err = tx.db.exec(setLatest, r.Resource, path, revision, w.Operation != Delete, tx.uptime, labels, fields)
	return revision, err
}
