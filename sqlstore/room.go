package sqlstore

import (
	"context"
	"fmt"
	"time"
)

// While room is short, history is kept only for long enough that open watches lose nothing.
const (
	shortHistoryAge = 5 * time.Second
	shortInterval   = time.Second
)

func diskIsFull() error { return fmt.Errorf("%w: the disk is full", ErrNoRoom) }

func (s *Store) limitIsReached() error {
	what := "the database has"
	if s.disk != nil {
		what = "the resources in memory have"
	}
	return fmt.Errorf("%w: %s reached the size limit of %d bytes", ErrNoRoom, what, s.options.MaxBytes)
}

// shortage returns why ordinary writes are being refused, if they are.
func (s *Store) shortage() error {
	switch {
	case s.diskFull.Load():
		return diskIsFull()
	case s.refusedAtBytes.Load() > 0:
		return s.limitIsReached()
	}
	return nil
}

func (s *Store) noteDiskFull() {
	if !s.diskFull.Swap(true) {
		s.options.Logger.Error("the disk is full; only deletes are taken until there is room", "database", s.options.Path)
		s.wakeCompaction()
	}
}

// recheckDisk ends a shortage on the disk once the reserve is whole again.
// It takes the writer's turn, or it could take back the room that a transaction has just been given.
func (s *Store) recheckDisk(ctx context.Context) error {
	if !s.diskFull.Load() {
		return nil
	}
	return s.writer.use(ctx, func(session) error {
		if s.reserve.refill() && s.diskFull.Swap(false) {
			s.options.Logger.Info("the disk has room again", "database", s.options.Path)
		}
		return nil
	})
}

// recheckLimit ends a shortage under the size limit once the database has shrunk,
// or has had room for small writes while nothing was refused for a while.
func (s *Store) recheckLimit(ctx context.Context) error {
	return s.readers.use(ctx, func(db session) error {
		used, err := db.usedBytes()
		isCalm := s.Uptime()-time.Duration(s.refusedAtUptime.Load()) > shortHistoryAge && used+16*pageSize < s.options.MaxBytes
		if at := s.refusedAtBytes.Load(); err == nil && (used < at || isCalm) {
			s.refusedAtBytes.CompareAndSwap(at, 0)
		}
		return err
	})
}

func (db session) usedBytes() (used int64, err error) {
	err = db.row(`SELECT (page_count - freelist_count) * ? FROM pragma_page_count, pragma_freelist_count`, int64(pageSize)).Scan(&used)
	return used, err
}

// admit refuses a write that there is no room for. One that is a step in deleting an object always passes.
func (s *Store) admit(tx *transaction, w *Write) error {
	switch size := int64(w.Record.size()); {
	case w.Operation == Delete || w.AllowWhenFull:
	case s.diskFull.Load():
		return diskIsFull()
	case s.options.MaxBytes > 0 && tx.usedBytes+size > s.options.MaxBytes:
		s.refusedAtUptime.Store(int64(s.Uptime()))
		if s.refusedAtBytes.Swap(tx.usedBytes) == 0 {
			s.options.Logger.Error("only deletes are taken until there is room", "cause", s.limitIsReached())
			s.wakeCompaction()
		}
		return s.limitIsReached()
	default:
		tx.usedBytes += size
	}
	return nil
}
