package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A delete frees room only by way of two commits, its own and compaction's, and both need room first. Three rules keep them possible:
//
//   - The database file has the blocks for a commit before the commit is made. So the WAL can always be emptied and used again.
//   - An update, even one that marks an object as deleted, leaves the last part of the reserve alone.
//   - Before a write is refused, history makes room for it.

// watchersGrace is the time that open watches get to read the newest change, when a write needs all history to go.
const watchersGrace = 200 * time.Millisecond

// transact is the writer's transact, but goes on when the disk is full: first in the space that the WAL has, then on the reserve.
func (s *Store) transact(ctx context.Context, work func(session) error) error {
	return s.transactUsing(ctx, wholeReserve, work)
}

func (s *Store) transactUsing(ctx context.Context, share reserveShare, work func(session) error) error {
	if s.reserve == nil {
		return s.writer.transact(ctx, work)
	}
	return s.writer.use(ctx, func(db session) error {
		attempt := func() error {
			return db.transact(func(db session) error { return s.allocateFor(db, work) })
		}
		if err := attempt(); !s.reserve.isOutOfSpace(err) {
			return err
		}
		s.noteDiskFull()
		if err := s.reserve.drawOn(func() error { return rewindWAL(db) }); err != nil {
			return err
		}
		return s.reserve.drawOnShare(share, attempt)
	})
}

// allocateFor runs work within a transaction, and takes the blocks for the pages that it adds to the database.
func (s *Store) allocateFor(db session, work func(session) error) error {
	if s.reserve.isDiskRoomy() {
		return work(db)
	}
	var before, after int64
	err := db.row(`PRAGMA page_count`).Scan(&before)
	if err == nil {
		err = work(db)
	}
	if err == nil {
		err = db.row(`PRAGMA page_count`).Scan(&after)
	}
	if err != nil || after <= before {
		return err
	}
	return allocateAhead(s.options.Path, after*pageSize)
}

// transactWrites is transact for a batch. After ErrNoRoom, a smaller batch may still fit.
func (s *Store) transactWrites(ctx context.Context, writes []*pendingWrite, work func(session) error) error {
	share := shareOfBackground
	err := s.transactUsing(ctx, share, work)
	if !errors.Is(err, ErrNoRoom) {
		return err
	}
	if err := s.dropAllHistory(ctx); err != nil && !errors.Is(err, ErrNoRoom) {
		return err
	}
	if len(writes) == 1 {
		if err := s.writer.use(ctx, s.reclaimRoom); err != nil {
			return err
		}
		share = writes[0].share()
	}
	return s.transactUsing(ctx, share, work)
}

func (w *Write) share() reserveShare {
	switch {
	case w.Operation != Update: // a delete, or a revocation
		return wholeReserve
	case w.InBackground:
		return shareOfBackground
	}
	return shareOfUpdates
}

func (s *Store) commitInHalves(ctx context.Context, writes []*pendingWrite) {
	for _, half := range [][]*pendingWrite{writes[:len(writes)/2], writes[len(writes)/2:]} {
		s.commitBatch(ctx, &batch{writes: half})
	}
}

// batchBytes is the size at which a batch takes no more writes. A batch needs room in the WAL for all of them at once.
func (s *Store) batchBytes() int {
	if s.diskFull.Load() {
		return reserveSlice
	}
	return maxBatchBytes
}

// dropAllHistory holds up the writer, so no newer change can come meanwhile.
func (s *Store) dropAllHistory(ctx context.Context) error {
	if s.garbage.Load() == s.collected.Load() {
		return nil
	}
	s.mu.Lock()
	newest := time.Duration(s.headUptime) * time.Millisecond
	s.mu.Unlock()
	time.Sleep(min(newest+watchersGrace-s.Uptime(), watchersGrace))
	return s.dropHistory(ctx, s.Uptime().Milliseconds(), -1)
}

// reclaimRoom gives the reserve what a large transaction has left to the WAL, and whatever else is free.
func (s *Store) reclaimRoom(db session) error {
	defer s.reserve.refill()
	if fileSize(s.options.Path+"-wal") <= checkpointBytes+reserveSlice {
		return nil
	}
	limitWAL := func(bytes int) error {
		return db.exec(fmt.Sprintf(`PRAGMA journal_size_limit = %d`, bytes))
	}
	// SQLite cuts the WAL to the limit at the first commit after it has started over. Emptying it would give up the blocks that deletes need.
	err := errors.Join(rewindWAL(db), limitWAL(checkpointBytes))
	if err == nil {
		err = db.transact(func(db session) error { return db.send(saveUptime, s.Uptime().Milliseconds()) })
	}
	if s.reserve.isOutOfSpace(err) {
		err = nil
	}
	return errors.Join(err, limitWAL(maxWALBytes/2))
}
