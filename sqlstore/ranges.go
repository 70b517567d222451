package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// PostgreSQL can go back in time while no store is there to see it, and after a restore of its files nothing in it tells.
// But no connection outlives that. So each connection that writes starts a new range of revisions, beyond any that were lost.
// History stays whole across the gap between two ranges. A client with a lost revision finds that in a gap, and lists again.

// rangeAlignment divides the revision before each range. That tells the gap between two ranges from rows that damage has taken.
const rangeAlignment = 1 << 10

// newRange returns the revision after which one starts. The clock in microseconds is beyond all that has been given out,
// since nothing makes a million revisions a second. If it is wrong or behind, a random place is all but sure not to have been used.
func newRange(head int64, now time.Time) int64 {
	const leap = 1 << 30
	start := max(head, now.UnixMicro())
	if isBehind := now.Add(time.Second).UnixMicro() < head; isBehind || now.Year() < 2025 || now.Year() >= 2150 {
		start = head + leap + rand.Int64N(leap)
	}
	return (start/rangeAlignment + 1) * rangeAlignment
}

// gapsWithinRanges is a query for the revisions that follow a missing one, and start no range.
func gapsWithinRanges() string {
	return fmt.Sprintf(`
		SELECT revision FROM (
			SELECT revision, lag(revision, 1, watermark) OVER (ORDER BY revision) AS prior FROM state, log WHERE revision > watermark
		) AS history WHERE revision <> prior + 1 AND revision %% %d <> 1`, rangeAlignment)
}

// now asks the database, whose clock is the same for all stores.
func (db session) now() (time.Time, error) {
	var microseconds int64
	err := db.row(`SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint`).Scan(&microseconds)
	return time.UnixMicro(microseconds), err
}

// rangeAfter returns the revision that the connection's next write follows. The caller has the write lock.
func (db session) rangeAfter(head int64) (int64, error) {
	// A store of an older release would read through a gap some thousand revisions at a time, and never reach its end.
	const query = `
		SELECT EXISTS (
			SELECT FROM pg_locks
			WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
				AND classid::integer = ?1 AND objsubid = 2
			GROUP BY pid HAVING bool_or(objid::integer >= ?2) AND NOT bool_or(objid::integer = ?3))`
	l := db.link
	if l == nil {
		return head, nil
	}
	if !l.hasRange && head > 0 { // an empty database has had no clients
		var hasOlderStore bool
		now, err := db.now()
		if err == nil {
			err = db.row(query, l.schema.Load(), int64(firstServerID), int64(readsGapsLock)).Scan(&hasOlderStore)
		}
		if err != nil {
			return 0, err
		}
		if !hasOlderStore {
			l.rangeStart = newRange(head, now)
		}
	}
	l.hasRange = true
	if l.rangeStart > head {
		l.gap = Gap{After: head, Before: l.rangeStart + 1}
	}
	return max(head, l.rangeStart), nil
}

// CheckNotLost fails with ErrCompacted for a revision in the past that the database does not have, as after it has gone back in time.
func (s *Store) CheckNotLost(ctx context.Context, revision int64) error {
	if head, _ := s.Head(); s.sharing == nil || revision == head {
		return nil
	}
	return s.readers.use(ctx, func(db session) error { return errors.Join(db.queueCheckNotLost(revision), db.link.flush()) })
}

// queueCheckNotLost also takes the revision just before a range, which a bookmark may name.
func (db session) queueCheckNotLost(revision int64) error {
	const query = `SELECT 1 FROM state WHERE watermark <> ?1 AND NOT EXISTS (SELECT FROM log WHERE revision BETWEEN ?1 AND ?1 + 1)`
	if db.link == nil || revision == 0 {
		return nil
	}
	return db.eventually(func(scanner) error { return ErrCompacted }, query, revision)
}

// endOfRead returns how far one read of the log may go in a span. SQLite's has no gaps.
func (s *Store) endOfRead(ctx context.Context, after, through int64) (end int64, err error) {
	const query = `SELECT ifnull((SELECT revision FROM log WHERE revision > ?1 AND revision <= ?2 ORDER BY revision OFFSET ?3 LIMIT 1), ?2)`
	if s.sharing == nil || through-after <= maxRowsPerRead {
		return min(through, after+maxRowsPerRead), nil
	}
	err = s.readers.use(ctx, func(db session) error { return db.row(query, after, through, int64(maxRowsPerRead-1)).Scan(&end) })
	return end, err
}

// skipGap returns the revision before the next that the log has.
func (db session) skipGap(after int64) (before int64, err error) {
	if db.link == nil {
		return after, nil
	}
	err = db.row(`SELECT ifnull((SELECT min(revision) - 1 FROM log WHERE revision > ?1), ?1)`, after).Scan(&before)
	return before, err
}
