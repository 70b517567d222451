package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// Write is a conditional change to one key.
type Write struct {
	Operation Operation
	// Record is the new version; a Delete needs only its key.
	// Its Revision is the one that the key must be at, and zero for a Create.
	Record Record
	// Guard, if it has a revision, is another key that must still be at that revision. It must not be of a resource in memory.
	// A create names its namespace here, so that it cannot slip into one that is being emptied.
	Guard Guard
	// Definition is a second such key. If that has changed, the error is ErrRedefined.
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

// pendingWrite is a Write on its way through the writer. Its body is as it will be stored.
type pendingWrite struct {
	Write
	encoding int64
	checksum record.Checksum // without the revision
	fences   []*backend.Fence
	// replacesDamaged is set if the version that the write names is known to be damaged.
	replacesDamaged bool

	// The writer sets these, and then closes done.
	revision int64
	err      error
	done     chan struct{}
}

// Commit makes a write durable and returns its revision. A write that is refused fails with ErrConflict, ErrGuard, ErrRedefined,
// ErrTaken, ErrNoRoom or ErrKeyTooLong, or with the error of a fence in ctx: ErrNotLeader or ErrNotOwner.
// If ctx ends first, or after ErrUnknownOutcome, the write may still be committed. The store never commits one twice.
func (s *Store) Commit(ctx context.Context, write Write) (int64, error) {
	return s.For(write.Record.Resource).commit(ctx, write)
}

// commit is the caller's side of a write. The writer's side is commitBatch.
func (s *Store) commit(ctx context.Context, write Write) (int64, error) {
	if (write.Operation == Create) != (write.Record.Revision == 0) {
		return 0, ErrConflict
	}
	if err := cmp.Or(s.db.CheckRecord(&write.Record), s.monitor.CheckSound()); err != nil {
		return 0, err
	}
	w := s.prepare(ctx, write)
	if err := s.enqueueAndWait(ctx, w); err != nil {
		return 0, err
	}
	if damaged, isDamaged := errors.AsType[*DamagedError](w.err); isDamaged {
		return 0, s.monitor.ReportDamaged(damaged.Record)
	}
	if w.err != nil {
		return 0, w.err
	}
	if w.replacesDamaged {
		s.monitor.Forget(write.Record.Key)
	}
	if hasWritten, isTracked := ctx.Value(hasWrittenKey{}).(*atomic.Bool); isTracked {
		hasWritten.Store(true)
	}
	return w.revision, nil
}

// prepare encrypts and hashes in the caller's goroutine, so that the one writer need not.
func (s *Store) prepare(ctx context.Context, write Write) *pendingWrite {
	w := &pendingWrite{Write: write, fences: backend.Fences(ctx), done: make(chan struct{})}
	if w.Operation == Delete {
		w.Record = Record{Key: w.Record.Key, Revision: w.Record.Revision}
	} else if cipher := s.options.Encryption.CipherFor(w.Record.Resource); cipher != nil {
		w.Record.Body = cipher.Encrypt(&w.Record)
		w.encoding = record.EncodingSealed
	}
	withoutRevision := w.Record
	withoutRevision.Revision = 0
	w.checksum = record.ChecksumOf(&withoutRevision, w.Operation)
	w.replacesDamaged = s.monitor.IsDamaged(w.Record.Key, w.Record.Revision)
	return w
}

// enqueueAndWait returns nil once the writer has set the write's outcome.
func (s *Store) enqueueAndWait(ctx context.Context, w *pendingWrite) error {
	select {
	case s.queue <- w:
	case <-s.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.stopped:
	}
	select {
	case <-w.done: // it was in the last batch
		return nil
	default:
		return ErrStopped
	}
}

type hasWrittenKey struct{}

// AllOrUnknown is for work that may make several commits. If the database becomes unavailable after one of them, the error is
// ErrUnknownOutcome, since ErrUnavailable would say that the work can be sent again.
func AllOrUnknown(ctx context.Context, work func(context.Context) error) error {
	var hasWritten atomic.Bool
	err := work(context.WithValue(ctx, hasWrittenKey{}, &hasWritten))
	if hasWritten.Load() && (errors.Is(err, ErrUnavailable) || errors.Is(err, ErrStopped)) {
		return ErrUnknownOutcome
	}
	return err
}
