package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// A transaction is bounded so that no write waits long behind it.
const (
	maxBatchWrites = 256
	maxBatchBytes  = 4 << 20
)

// batch is the writes that share a transaction.
type batch struct {
	writes []*pendingWrite
	bytes  int
}

func (b *batch) add(w *pendingWrite) {
	b.writes = append(b.writes, w)
	b.bytes += w.Record.Size()
}

// runWriter commits the queued writes in batches, until ctx ends.
func (s *Store) runWriter(ctx context.Context) {
	defer close(s.stopped)
	var b batch
	for commits := 0; ; commits++ {
		// Yielding costs a lone client time, so while it finds no other writes it is tried only now and then.
		shouldYield := len(b.writes) > 1 || commits%8 == 0
		b = batch{writes: b.writes[:0]}
		select {
		case <-ctx.Done():
			return
		case first := <-s.queue:
			b.add(first)
		}
		s.takeQueued(&b)
		for shouldYield && s.hasRoomIn(&b) && s.yieldForMore() {
			s.takeQueued(&b)
		}
		s.commitBatch(context.WithoutCancel(ctx), &b)
		clear(b.writes)
		s.disk.AfterBatch(ctx, b.bytes)
	}
}

// takeQueued adds the writes that are waiting, as far as they fit, and returns those.
func (s *Store) takeQueued(b *batch) []*pendingWrite {
	had := len(b.writes)
	for len(s.queue) > 0 && s.hasRoomIn(b) {
		b.add(<-s.queue)
	}
	return b.writes[had:]
}

func (s *Store) hasRoomIn(b *batch) bool {
	maxBytes := maxBatchBytes
	if s.disk.IsFull() { // the WAL needs room for the whole batch at once
		maxBytes = backend.ReserveSlice
	}
	return len(b.writes) < maxBatchWrites && b.bytes < maxBytes
}

// yieldForMore never waits, but lets the goroutines that are ready run first. Go's scheduler favours
// the writer that a request has just woken, so on one core every batch would otherwise have one write.
func (s *Store) yieldForMore() bool {
	runtime.Gosched()
	return len(s.queue) > 0
}

// commitBatch takes a batch from its first read to the acknowledgement of each write.
func (s *Store) commitBatch(ctx context.Context, b *batch) {
	began := time.Now()

	// Check and apply each write in one transaction. One that is refused has changed nothing, and fails alone.
	var tx *transaction
	err := s.transactBatch(ctx, b, func(db backend.Conn) (err error) {
		if tx, err = s.begin(db, b); err != nil {
			return err
		}
		for _, w := range b.writes {
			w.err = s.checkConditions(ctx, tx, w)
			if w.err == nil {
				w.err = tx.apply(w)
			}
			if w.err != nil && !isRefusal(w.err) {
				return w.err
			}
		}
		if len(tx.written) == 0 {
			return nil
		}
		return s.coordinator.Announce(db, tx.head)
	})

	switch {
	case err == nil:
		// The writes are durable. Mark the followers stale and wake the watchers, before any caller is told.
		if s.options.OnCommit != nil {
			s.options.OnCommit(len(b.writes), time.Since(began))
		}
		s.sizeLimit.usedBytes.Store(tx.usedBytes)
		s.state.Garbage.SetTotal(tx.garbage)
		s.state.Committed(tx.written, tx.uptime.Milliseconds())
		s.state.Garbage.CompactIfOverLimit()
	case errors.Is(err, ErrNoRoom) && len(b.writes) > 1:
		// A smaller batch may still fit.
		half := len(b.writes) / 2
		s.commitBatch(ctx, &batch{writes: b.writes[:half]})
		s.commitBatch(ctx, &batch{writes: b.writes[half:]})
		return
	case errors.Is(err, ErrUnknownOutcome):
		s.options.Logger.Error("the outcome of some writes is unknown", "database", s.db.Name(), "error", err)
	}

	for _, w := range b.writes {
		w.finish(err)
	}
}

// transactBatch runs the transaction of a batch. If the disk is full, it makes what room it can and runs it again.
func (s *Store) transactBatch(ctx context.Context, b *batch, work func(backend.Conn) error) error {
	if err := s.disk.BeforeBatch(ctx); err != nil {
		return err
	}
	if err := s.extendReservation(ctx, len(b.writes)); err != nil {
		return err
	}
	share := backend.BackgroundShare
	if err := s.disk.Transact(ctx, share, work); !errors.Is(err, ErrNoRoom) {
		return err
	}
	if err := s.dropAllHistory(ctx); err != nil && !errors.Is(err, ErrNoRoom) {
		return err
	}
	if len(b.writes) == 1 { // only a write on its own gets more of the reserve, as much as its kind may
		if err := s.disk.RefillReserve(ctx); err != nil {
			return err
		}
		share = b.writes[0].reserveShare()
	}
	return s.disk.Transact(ctx, share, work)
}

// isRefusal tells the errors that concern one write from those that fail the transaction.
func isRefusal(err error) bool {
	return errors.Is(err, ErrConflict) || errors.Is(err, ErrGuard) || errors.Is(err, ErrRedefined) || errors.Is(err, ErrTaken) ||
		errors.Is(err, ErrNoRoom) || errors.As(err, new(backend.FenceError)) || errors.As(err, new(*DamagedError))
}

// finish gives the caller its outcome, in the light of the transaction's.
func (w *pendingWrite) finish(transactionErr error) {
	switch {
	case transactionErr == nil:
	case errors.Is(transactionErr, ErrUnknownOutcome) && w.err != nil: // its refusal may rest on a write that was lost
		w.err = ErrUnavailable
	case IsTransient(transactionErr):
		w.err = transactionErr
	default:
		w.err = fmt.Errorf("commit: %w", transactionErr)
	}
	close(w.done)
}
