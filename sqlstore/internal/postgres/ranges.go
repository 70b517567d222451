package postgres

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// PostgreSQL can go back in time while no server is there to see it, and after a restore of its files nothing in it shows that.
// But no connection outlives it. So each connection that writes starts a new range of revisions, beyond any that were lost.
// History stays whole across the gap between two ranges. A client with a lost revision finds that in a gap, and lists again.
//
// The gaps table keeps the newest gaps beyond compaction, so that a restore and the schedule of backups can tell
// what the database has lost from what it has deleted.

const (
	// rangeAlignment divides the revision before each range. That tells the gap between two ranges from rows that damage has taken.
	rangeAlignment = 1 << 10
	// maxRecordedGaps bounds the gaps table, to which each start of a server adds a row.
	maxRecordedGaps = 1000
)

// newRangeStart returns the revision after which a new range starts. The clock in microseconds is beyond all that has been given out,
// since nothing makes a million revisions a second. If it is wrong or behind, a random place is all but sure not to have been used.
func newRangeStart(head int64, now time.Time) int64 {
	const leap = 1 << 30
	start := max(head, now.UnixMicro())
	isBehind := now.Add(time.Second).UnixMicro() < head
	if isBehind || now.Year() < 2025 || now.Year() >= 2150 {
		start = head + leap + rand.Int64N(leap)
	}
	return (start/rangeAlignment + 1) * rangeAlignment
}

// now asks the database, whose clock is the same for all servers.
func (c *conn) now() (time.Time, error) {
	var microseconds int64
	err := c.Row(`SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint`).Scan(&microseconds)
	return time.UnixMicro(microseconds), err
}

func (c *conn) StartRange(head int64) (int64, error) {
	if !c.hasRange && head > 0 { // an empty database has had no clients
		if err := c.chooseRange(head); err != nil {
			return 0, err
		}
	}
	c.hasRange = true
	if c.rangeStart > head {
		c.gap = backend.Gap{After: head, Before: c.rangeStart + 1}
	}
	return max(head, c.rangeStart), nil
}

// chooseRange leaves no gap while a server of an older release is running.
// That would read through the gap some thousand revisions at a time, and never reach its end.
func (c *conn) chooseRange(head int64) error {
	const query = `
		SELECT EXISTS (
			SELECT FROM pg_locks WHERE ` + ownLocks + `
			GROUP BY pid HAVING bool_or(objid::integer >= ?2) AND NOT bool_or(objid::integer = ?3))`
	now, err := c.now()
	if err != nil {
		return err
	}
	var hasOlderServer bool
	if err := c.Row(query, c.client.schema.Load(), int64(minServerID), int64(readsGapsLock)).Scan(&hasOlderServer); err != nil {
		return err
	}
	if !hasOlderServer {
		c.rangeStart = newRangeStart(head, now)
	}
	return nil
}

// queueRecordGap comes last in a transaction. If that has written nothing after all, another server may yet use the revisions.
func (c *conn) queueRecordGap() {
	const add = `INSERT INTO gaps (after, before) SELECT ?1, ?2 WHERE ` + backend.NewestRevision + ` >= ?2 ON CONFLICT DO NOTHING`
	const prune = `DELETE FROM gaps WHERE before <= (SELECT before FROM gaps ORDER BY before DESC OFFSET ? LIMIT 1)`
	if c.gap != (backend.Gap{}) {
		c.enqueue(nil, add, c.gap.After, c.gap.Before)
		c.enqueue(nil, prune, int64(maxRecordedGaps))
	}
}

func (c *conn) Gaps() (gaps backend.Gaps, err error) {
	err = c.Each(func(row backend.Row) error {
		var gap backend.Gap
		err := row.Scan(&gap.After, &gap.Before)
		gaps = append(gaps, gap)
		return err
	}, `SELECT after, before FROM gaps ORDER BY before`)
	return gaps, err
}

// QueueCounterReset has nothing to do, since the newest revision is derived from the log and the watermark.
func (c *conn) QueueCounterReset() error { return nil }

// QueueCheckNotLost accepts the revision just before a range, which a bookmark may name.
func (c *conn) QueueCheckNotLost(revision int64) error {
	const query = `SELECT 1 FROM state WHERE watermark <> ?1 AND NOT EXISTS (SELECT FROM log WHERE revision BETWEEN ?1 AND ?1 + 1)`
	if revision == 0 {
		return nil
	}
	return c.QueueQuery(func(backend.Row) error { return backend.ErrCompacted }, query, revision)
}

func (c *conn) EndOfRead(after, through int64) (end int64, err error) {
	const query = `
		SELECT ifnull((SELECT revision FROM log WHERE revision > ?1 AND revision <= ?2 ORDER BY revision OFFSET ?3 LIMIT 1), ?2)`
	if through-after <= backend.MaxRowsPerRead {
		return through, nil
	}
	err = c.Row(query, after, through, int64(backend.MaxRowsPerRead-1)).Scan(&end)
	return end, err
}

func (c *conn) SkipGap(after int64) (before int64, err error) {
	err = c.Row(`SELECT ifnull((SELECT min(revision) - 1 FROM log WHERE revision > ?1), ?1)`, after).Scan(&before)
	return before, err
}

// MissingRevisionsQuery finds the revisions that follow a missing one, and start no range.
func (c *conn) MissingRevisionsQuery() string {
	return fmt.Sprintf(`
		SELECT revision FROM (
			SELECT revision, lag(revision, 1, watermark) OVER (ORDER BY revision) AS prior FROM state, log WHERE revision > watermark
		) AS history WHERE revision <> prior + 1 AND revision %% %d <> 1`, rangeAlignment)
}
