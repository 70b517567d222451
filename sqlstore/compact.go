package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Compaction shares the writer's connection with clients, so it works in steps of this size.
const (
	compactStepRows  = 1024
	compactStepBytes = maxBatchBytes * 2
)

// runCompaction compacts at intervals, and when the history grows too large or room runs short. It returns nil when ctx ends.
func (s *Store) runCompaction(ctx context.Context) error {
	var tick <-chan time.Time
	if s.options.HistoryAge > 0 {
		ticker := time.NewTicker(max(s.options.HistoryAge/2, time.Millisecond))
		defer ticker.Stop()
		tick = ticker.C
	}
	s.state.Garbage.CompactIfOverLimit()
	var again <-chan time.Time
	wake := s.state.Garbage.CompactionDue()
	backoff := shortageInterval
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		case <-again:
		case <-wake:
		}
		if err := s.compact(ctx); err != nil && ctx.Err() == nil {
			if !errors.Is(err, ErrUnavailable) {
				s.options.Logger.Error("compaction failed; it will be tried again", "error", err)
			}
			wake = nil // or each write would start another try
			again = time.After(backoff)
			backoff = min(2*backoff, time.Minute)
			continue
		}
		wake = s.state.Garbage.CompactionDue()
		again = nil
		backoff = shortageInterval
		if s.shortage() != nil {
			again = time.After(shortageInterval)
		}
	}
}

// holdHistory keeps compaction from passing any revision that is the newest from now on, until release is called.
func (s *Store) holdHistory() (release func()) {
	s.historyHolds.Add(1)
	return func() {
		s.historyHolds.Add(-1)
		s.state.Garbage.CompactIfOverLimit()
	}
}

// cutoff says which versions are due to go: those that had been superseded by an uptime, in milliseconds,
// and those that had been superseded by a running total of garbage.
type cutoff struct{ uptime, garbage int64 }

// never is a part of a cutoff that no version meets.
const never = -1

// compact drops the history that is too old or too large, and frees the space. With nothing to drop it writes nothing.
func (s *Store) compact(ctx context.Context) error {
	if err := s.dropHistory(ctx, s.currentCutoff()); err != nil {
		return err
	}
	if err := s.disk.Shrink(ctx); err != nil {
		return err
	}
	if s.disk.IsFull() {
		if err := s.disk.RefillReserve(ctx); err != nil {
			return err
		}
	}
	if s.shortage() == nil {
		return nil
	}
	return errors.Join(s.disk.Recheck(ctx), s.recheckSizeLimit(ctx))
}

func (s *Store) currentCutoff() cutoff {
	garbage := &s.state.Garbage
	due := cutoff{uptime: never, garbage: never}
	if s.options.HistoryAge > 0 {
		due.uptime = (s.Uptime() - s.options.HistoryAge).Milliseconds()
	}
	if s.shortage() != nil && garbage.HistoryBytes() > smallWriteBytes {
		due.uptime = max(due.uptime, (s.Uptime() - shortageHistoryAge).Milliseconds())
	}
	if garbage.IsOverLimit() {
		// Going a quarter below the limit keeps the next write from starting another round.
		due.garbage = garbage.Total() - s.options.HistoryBytes/4*3
	}
	return due
}

// dropHistory moves the watermark, in steps, past the versions that are due.
func (s *Store) dropHistory(ctx context.Context, due cutoff) error {
	if s.state.Garbage.HistoryBytes() == 0 {
		return nil
	}
	watermark, target, err := s.compactionTarget(ctx, due)
	if err != nil {
		return err
	}
	rows := int64(compactStepRows)
	if s.disk.IsFull() { // a step must fit into the WAL
		rows /= 8
	}
	for watermark < target && s.historyHolds.Load() == 0 {
		var reached, collected int64
		err := s.transact(ctx, func(db backend.Conn) error {
			history, err := tables.ReadHistory(db) // another server may have been compacting until a moment ago
			reached = history.Watermark
			if err != nil || reached >= target {
				return err
			}
			after, err := db.SkipGap(reached)
			if err != nil {
				return err
			}
			reached, collected, err = s.compactStep(db, after, min(target, after+rows))
			return err
		})
		switch {
		case errors.Is(err, ErrNoRoom) && rows > 1:
			rows /= 2
		case err != nil:
			return err
		default:
			watermark = reached
			s.state.Garbage.SetCollected(collected)
		}
	}
	return nil
}

// compactionTarget finds the last change that superseded a version which is due to go.
func (s *Store) compactionTarget(ctx context.Context, due cutoff) (watermark, target int64, err error) {
	const query = `
		SELECT watermark, ifnull((SELECT revision FROM log
			WHERE revision > watermark AND operation <> ? AND (log.uptime <= ? OR log.garbage <= ?)
			ORDER BY revision DESC LIMIT 1), 0)
		FROM state`
	err = s.readers.Use(ctx, func(db backend.Conn) error {
		return db.Row(query, int64(Create), due.uptime, due.garbage).Scan(&watermark, &target)
	})
	return watermark, target, err
}

// compactStep moves the watermark from after to at most limit. It also returns the running total of garbage there.
func (s *Store) compactStep(db backend.Conn, after, limit int64) (watermark, collected int64, err error) {
	const stepEnd = `
		SELECT max(revision), max(garbage) FROM log
		WHERE revision > ?1 AND revision <= ?2 AND (garbage <= ?3 OR revision = ?1 + 1)`
	if err := db.Row(stepEnd, after, limit, s.state.Garbage.Collected()+compactStepBytes).Scan(&watermark, &collected); err != nil {
		return 0, 0, err
	}
	areSound, err := s.areLinksSound(db, after, watermark)
	if err != nil {
		return 0, 0, err
	}
	if areSound {
		err = dropByLinks(db, after, watermark)
	} else {
		err = dropByIndex(db, watermark)
	}
	if err != nil {
		return 0, 0, err
	}
	if err := db.Queue(`UPDATE state SET watermark = ?, garbage = ?`, watermark, collected); err != nil {
		return 0, 0, err
	}
	return watermark, collected, s.state.Clock.QueueSave(db)
}

// areLinksSound reports whether the operations and the links in a span of a file's log make sense. No checksum covers a link,
// and a changed one would have compaction drop another object's only row, or keep a version that a rebuild then brings back.
func (s *Store) areLinksSound(db backend.Conn, after, through int64) (areSound bool, err error) {
	const query = `
		SELECT count(old.revision) = count(DISTINCT old.revision) AND 0 = count(*) FILTER (WHERE
			new.previous >= new.revision OR (new.operation = 3) <> (new.body IS NULL) OR
			(new.operation <> 1 OR old.revision IS NOT NULL) AND (old.resource, old.key) IS NOT (new.resource, new.key))
		FROM log AS new LEFT JOIN log AS old ON old.revision = new.previous WHERE new.revision > ? AND new.revision <= ?`
	if !s.traits.IsFile {
		return true, nil
	}
	err = db.Row(query, after, through).Scan(&areSound)
	return areSound, err
}

// dropByLinks drops the versions that a span of the log has superseded, and the keys that it has deleted.
func dropByLinks(db backend.Conn, after, through int64) error {
	const dropDeletedKeys = `
		DELETE FROM latest WHERE (resource, key, revision) IN
			(SELECT resource, key, revision FROM log WHERE revision > ?1 AND revision <= ?2 AND operation = ?3)`
	const dropSuperseded = `
		DELETE FROM log WHERE revision IN (
			SELECT previous FROM log WHERE revision > ?1 AND revision <= ?2 UNION ALL
			SELECT revision FROM log WHERE revision > ?1 AND revision <= ?2 AND operation = ?3)`
	if err := db.Queue(dropDeletedKeys, after, through, int64(Delete)); err != nil {
		return err
	}
	return db.Queue(dropSuperseded, after, through, int64(Delete))
}

// dropByIndex is the slow way, which trusts no link up to the watermark.
func dropByIndex(db backend.Conn, watermark int64) error {
	const dropRows = `
		DELETE FROM log WHERE revision IN (
			SELECT revision FROM log WHERE revision <= ?1
			EXCEPT SELECT revision FROM latest WHERE live EXCEPT SELECT previous FROM log WHERE revision > ?1)`
	if err := db.Queue(dropRows, watermark); err != nil {
		return err
	}
	return db.Queue(`DELETE FROM latest WHERE NOT live AND revision <= ?`, watermark)
}
