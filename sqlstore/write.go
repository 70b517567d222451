package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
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

// Write is a conditional change to one key.
type Write struct {
	Operation Operation
	// Record is the new version; a Delete needs only its key.
	// Its Revision is the one that the key must be at, and zero for a Create.
	Record Record
	// Guard, if it has a revision, is another key that must still be at that revision. It is not one in memory.
	Guard Guard
	// Definition is a second such key. If that has moved on, the error is ErrRedefined.
	Definition Guard
	// AllowWhenFull marks an update that is a step in deleting the object, and so is taken even when room is short.
	AllowWhenFull bool
	// InBackground marks such a step of a controller, which will try again. It is the first to be refused.
	InBackground bool
}

// Guard is a key at a revision.
type Guard struct {
	Key      Key
	Revision int64
}

type pendingWrite struct {
	Write
	encoding int64
	checksum checksum // without the revision
	// replacesDamaged is set if the version that the write names is known to be damaged.
	replacesDamaged bool

	revision int64
	retagged bool
	boards   []string // see AsKeeperOf
	err      error
	done     chan struct{}
}

// Commit makes a write durable and returns its revision, or fails with ErrConflict, ErrGuard, ErrRedefined, ErrTaken or ErrNoRoom.
// If ctx ends first, or after ErrUnknownOutcome, the write may still be committed. The store never tries one twice.
func (s *Store) Commit(ctx context.Context, write Write) (int64, error) {
	return s.For(write.Record.Resource).commit(ctx, write)
}

func (s *Store) commit(ctx context.Context, write Write) (int64, error) {
	if (write.Operation == Create) != (write.Record.Revision == 0) {
		return 0, ErrConflict
	}
	if s.sharing != nil && !fitsAnIndex(&write.Record) {
		return 0, ErrKeyTooLong
	}
	if err := s.integrity.refusal(); err != nil {
		return 0, err
	}
	pending := s.prepare(ctx, write)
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
	if note, isNoted := ctx.Value(writesKey{}).(*atomic.Bool); isNoted && pending.err == nil {
		note.Store(true)
	}
	if pending.replacesDamaged && pending.err == nil {
		s.damaged.remove(write.Record.Key)
	} else if damaged, isDamaged := errors.AsType[*DamagedError](pending.err); isDamaged {
		return 0, s.noteDamaged(damaged.Record)
	}
	return pending.revision, pending.err
}

// prepare does in the caller's goroutine all that the writer need not.
func (s *Store) prepare(ctx context.Context, write Write) *pendingWrite {
	if write.Operation == Delete {
		write.Record = Record{Key: write.Record.Key, Revision: write.Record.Revision}
	}
	pending := &pendingWrite{Write: write, boards: s.boardsOf(ctx), done: make(chan struct{})}
	s.seal(pending)
	stored := pending.Record
	stored.Revision = 0
	pending.checksum = checksumOf(&stored, write.Operation != Delete)
	pending.replacesDamaged = s.damaged.has(write.Record.Key, write.Record.Revision)
	return pending
}

type writesKey struct{}

// AllOrUnknown is for work that may make several commits. If the database goes after one of them, the error is
// ErrUnknownOutcome, since ErrUnavailable would say that the work can be sent again.
func AllOrUnknown(ctx context.Context, work func(context.Context) error) error {
	var hasWritten atomic.Bool
	err := work(context.WithValue(ctx, writesKey{}, &hasWritten))
	if hasWritten.Load() && (errors.Is(err, ErrUnavailable) || errors.Is(err, ErrStopped)) {
		return ErrUnknownOutcome
	}
	return err
}

func (s *Store) writeLoop(ctx context.Context) {
	const commitOverhead = 8 * pageSize
	var b batch
	sinceWALCheck := 0
	for commits := 0; ; commits++ {
		// Yielding costs a lone writer time, so while it finds nobody it is tried only now and then.
		expectCompany := len(b.writes) > 1 || commits%8 == 0
		select {
		case <-ctx.Done():
			return
		case first := <-s.queue:
			b = batch{append(b.writes[:0], first), first.Record.size()}
		}
		s.gather(&b, expectCompany)
		s.commitBatch(context.WithoutCancel(ctx), &b)
		clear(b.writes)

		if sinceWALCheck += b.size + commitOverhead; sinceWALCheck > checkpointBytes {
			sinceWALCheck = 0
			if err := s.boundWAL(ctx); err != nil && ctx.Err() == nil {
				s.options.Logger.Error("checkpoint failed", "error", err)
			}
		}
	}
}

// batch is the writes that share a transaction.
type batch struct {
	writes []*pendingWrite
	size   int
}

// gather adds the writes that are waiting, as far as they fit, and returns those.
func (s *Store) gather(b *batch, expectCompany bool) []*pendingWrite {
	had := len(b.writes)
	for len(b.writes) < maxBatchWrites && b.size < s.batchBytes() && (len(s.queue) > 0 || expectCompany && s.yieldForMore()) {
		next := <-s.queue
		b.writes, b.size = append(b.writes, next), b.size+next.Record.size()
	}
	return b.writes[had:]
}

// yieldForMore never waits, but lets the goroutines that are ready run first: the scheduler favours
// the writer that a request has just woken, and on one core every batch would be of one write.
func (s *Store) yieldForMore() bool {
	runtime.Gosched()
	return len(s.queue) > 0
}

func (s *Store) commitBatch(ctx context.Context, b *batch) {
	began := time.Now()
	var tx transaction
	err := s.recheckDisk(ctx)
	if err == nil {
		err = s.skipIfDue(ctx)
	}
	if err == nil {
		err = s.reserveRevisions(ctx, len(b.writes))
	}
	if err == nil {
		err = s.transactWrites(ctx, b.writes, func(db session) error {
			tx = transaction{db: db}
			if err := s.begin(&tx, b); err != nil {
				return err
			}
			tx.uptime, tx.garbage = s.Uptime().Milliseconds(), s.garbage.Load()
			return s.applyAll(ctx, &tx, b.writes)
		})
	}
	if errors.Is(err, ErrNoRoom) && len(b.writes) > 1 {
		s.commitInHalves(ctx, b.writes)
		return
	}
	if errors.Is(err, ErrUnknownOutcome) {
		s.options.Logger.Error("the outcome of some writes is unknown", "database", s.sharing.name, "error", err)
	}
	if err == nil {
		if s.options.OnCommit != nil {
			s.options.OnCommit(len(b.writes), time.Since(began))
		}
		s.lastUsedBytes.Store(tx.usedBytes)
		raise(&s.garbage, tx.garbage)
		s.tellFollowers(b.writes, tx.uptime)
		s.compactIfOvergrown()
		// The goroutine woken last runs first, so the poller is not held up by the replies.
		defer s.noteCommitted(b.writes, tx.uptime)
	}
	for _, pending := range b.writes {
		switch {
		case errors.Is(err, ErrUnknownOutcome) && pending.err != nil: // its refusal may rest on a write that was lost
			pending.err = ErrUnavailable
		case IsTransient(err):
			pending.revision, pending.err = 0, err
		case err != nil:
			pending.revision, pending.err = 0, fmt.Errorf("commit: %w", err)
		}
		close(pending.done)
	}
}

// begin reads what a batch needs to know before its first write.
func (s *Store) begin(tx *transaction, b *batch) error {
	if s.sharing != nil {
		return s.readAhead(tx, b)
	}
	return tx.db.row(`SELECT ` + newestRevision).Scan(&tx.head)
}

// applyAll fails only for a fault. A write that is refused gets its own error, and has changed nothing.
func (s *Store) applyAll(ctx context.Context, tx *transaction, batch []*pendingWrite) (err error) {
	if s.options.MaxBytes > 0 {
		if tx.usedBytes, err = tx.db.usedBytes(); err != nil {
			return err
		}
	}
	for _, pending := range batch {
		if pending.err = s.checkGuard(ctx, tx, pending.Guard, ErrGuard); pending.err == nil {
			pending.err = s.checkGuard(ctx, tx, pending.Definition, ErrRedefined)
		}
		if pending.err == nil {
			pending.err = s.checkKeeper(tx.db, pending.boards)
		}
		if pending.err == nil {
			pending.err = s.admit(tx, &pending.Write)
		}
		if pending.revision = 0; pending.err == nil {
			pending.revision, pending.err = tx.apply(pending)
		}
		if err := pending.err; err != nil && !errors.Is(err, ErrNotOwner) && !errors.As(err, new(*DamagedError)) &&
			!errors.Is(err, ErrConflict) && !errors.Is(err, ErrGuard) && !errors.Is(err, ErrRedefined) && !errors.Is(err, ErrTaken) && !errors.Is(err, ErrNoRoom) {
			return err
		}
	}
	if tx.ahead != nil && tx.hasWritten {
		return s.announce(tx.db, tx.head)
	}
	return nil
}
