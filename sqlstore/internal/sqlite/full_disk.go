package sqlite

import (
	"context"
	"errors"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// A delete frees room only by way of two commits, its own and compaction's, and both need room first. Three rules keep them possible:
//
//   - When the disk is nearly full, the database file gets the blocks for a commit before the commit is made.
//     So the WAL can always be emptied and used again.
//   - An update, even one that marks an object as deleted, leaves the last part of the reserve alone.
//   - Before a write is refused, the store drops history to make room for it.

// Transact implements backend.Disk. On a full disk it first tries the space that the WAL has, and then the reserve.
func (f *File) Transact(ctx context.Context, share backend.ReserveShare, work func(backend.Conn) error) error {
	return f.writer.Use(ctx, func(db backend.Conn) error {
		attempt := func() error {
			return db.Transact(func(db backend.Conn) error { return f.runAndAllocate(db, work) })
		}
		if err := attempt(); !f.reserve.isOutOfSpace(err) {
			return err
		}
		f.markFull()
		if err := f.reserve.retryOnSpace(backend.WholeReserve, func() error { return restartWAL(db) }); err != nil {
			return err
		}
		return f.reserve.retryOnSpace(share, attempt)
	})
}

// runAndAllocate runs work within a transaction. If space is short, it then takes the blocks for the pages that work has added.
func (f *File) runAndAllocate(db backend.Conn, work func(backend.Conn) error) error {
	if f.reserve.hasAmpleSpace() {
		return work(db)
	}
	var before, after int64
	if err := db.Row(`PRAGMA page_count`).Scan(&before); err != nil {
		return err
	}
	if err := work(db); err != nil {
		return err
	}
	if err := db.Row(`PRAGMA page_count`).Scan(&after); err != nil || after <= before {
		return err
	}
	return allocateAhead(f.path, after*pageSize)
}

// IsFull implements backend.Disk.
func (f *File) IsFull() bool { return f.isFull.Load() }

func (f *File) markFull() {
	if wasFull := f.isFull.Swap(true); !wasFull {
		f.options.Logger.Error("the disk is full; only deletes are taken until there is room", "database", f.name)
		f.options.State.Garbage.WakeCompaction()
	}
}

// Recheck implements backend.Disk. The disk has room again once the reserve is whole.
func (f *File) Recheck(ctx context.Context) error {
	if !f.IsFull() {
		return nil
	}
	// Without the writer's connection, this could take back the room that a transaction has just been given.
	return f.writer.Use(ctx, func(backend.Conn) error {
		if f.reserve.refill() && f.isFull.CompareAndSwap(true, false) {
			f.options.Logger.Info("the disk has room again", "database", f.name)
		}
		return nil
	})
}

// RefillReserve implements backend.Disk. It first cuts back a WAL that a large transaction has grown.
func (f *File) RefillReserve(ctx context.Context) error {
	return f.writer.Use(ctx, func(db backend.Conn) error {
		defer f.reserve.refill()
		if fileSize(f.path+"-wal") <= checkpointBytes+backend.ReserveSlice {
			return nil
		}
		err := f.shortenWAL(db)
		if f.reserve.isOutOfSpace(err) {
			err = nil
		}
		return errors.Join(err, setWALLimit(db, maxWALBytes/2))
	})
}

// shortenWAL does not truncate the WAL, which would give up the blocks that deletes need.
// SQLite cuts it to the limit at the first commit after it has started over.
func (f *File) shortenWAL(db backend.Conn) error {
	if err := errors.Join(restartWAL(db), setWALLimit(db, checkpointBytes)); err != nil {
		return err
	}
	return db.Transact(f.options.State.Clock.QueueSave)
}
