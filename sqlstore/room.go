package sqlstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
)

const (
	// shortageHistoryAge is how long history is kept while room is short: just so long that open watches lose nothing.
	shortageHistoryAge = 5 * time.Second
	// shortageInterval is how often compaction then runs, and looks for room.
	shortageInterval = time.Second
	// smallWriteBytes is the least room that is worth having.
	smallWriteBytes = 16 * backend.PageSize
	// watchersGrace is the time that open watches get to read the newest change, when a write needs all history to go.
	watchersGrace = 200 * time.Millisecond
)

// sizeLimit is how a store stands under Options.MaxBytes.
type sizeLimit struct {
	// usedBytes is as of the last commit.
	usedBytes atomic.Int64
	// refusedAtBytes is the size at which a write was last refused. It is zero again once there is room.
	refusedAtBytes  atomic.Int64
	refusedAtUptime atomic.Int64
}

func (s *Store) sizeLimitError() error {
	what := "the database has"
	if s.parent != nil {
		what = "the resources in memory have"
	}
	return fmt.Errorf("%w: %s reached the size limit of %d bytes", ErrNoRoom, what, s.options.MaxBytes)
}

// shortage returns why ordinary writes are being refused, if they are.
func (s *Store) shortage() error {
	switch {
	case s.disk.IsFull():
		return backend.ErrDiskFull
	case s.sizeLimit.refusedAtBytes.Load() > 0:
		return s.sizeLimitError()
	}
	return nil
}

// checkRoom refuses a write that there is no room for. One that is a step in deleting an object always passes.
func (s *Store) checkRoom(tx *transaction, w *Write) error {
	size := int64(w.Record.Size())
	switch {
	case w.Operation == Delete || w.AllowWhenFull:
		return nil
	case s.disk.IsFull():
		return backend.ErrDiskFull
	case s.options.MaxBytes <= 0 || tx.usedBytes+size <= s.options.MaxBytes:
		tx.usedBytes += size
		return nil
	}
	s.sizeLimit.refusedAtUptime.Store(int64(s.Uptime()))
	if before := s.sizeLimit.refusedAtBytes.Swap(tx.usedBytes); before == 0 {
		s.options.Logger.Error("only deletes are taken until there is room", "cause", s.sizeLimitError())
		s.state.Garbage.WakeCompaction()
	}
	return s.sizeLimitError()
}

// recheckSizeLimit ends a shortage under the size limit once the database has shrunk,
// or has had room for small writes while nothing was refused for a while.
func (s *Store) recheckSizeLimit(ctx context.Context) error {
	return s.readers.Use(ctx, func(db backend.Conn) error {
		used, err := sqlite.UsedBytes(db)
		if err != nil {
			return err
		}
		sinceRefusal := s.Uptime() - time.Duration(s.sizeLimit.refusedAtUptime.Load())
		refusedAt := s.sizeLimit.refusedAtBytes.Load()
		if used < refusedAt || sinceRefusal > shortageHistoryAge && used+smallWriteBytes < s.options.MaxBytes {
			s.sizeLimit.refusedAtBytes.CompareAndSwap(refusedAt, 0)
		}
		return nil
	})
}

// reserveShare returns how much of a full disk's reserve the write may use.
func (w *Write) reserveShare() backend.ReserveShare {
	switch {
	case w.Operation != Update: // a delete, or a revocation
		return backend.WholeReserve
	case w.InBackground:
		return backend.BackgroundShare
	}
	return backend.UpdateShare
}

// dropAllHistory is called by the writer, so no newer change can come meanwhile.
func (s *Store) dropAllHistory(ctx context.Context) error {
	if s.state.Garbage.HistoryBytes() == 0 {
		return nil
	}
	_, newestMilliseconds := s.state.Newest()
	sinceNewest := s.Uptime() - time.Duration(newestMilliseconds)*time.Millisecond
	time.Sleep(min(watchersGrace-sinceNewest, watchersGrace))
	return s.dropHistory(ctx, cutoff{uptime: s.Uptime().Milliseconds(), garbage: never})
}
