package postgres

import (
	"errors"
	"fmt"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// lostRevisionError is for a revision that this server has seen, and that the database no longer has.
type lostRevisionError int64

func (e lostRevisionError) Error() string { return fmt.Sprintf("it has lost revision %d", int64(e)) }

// summaryQuery returns a row for each resource that has changed after a revision, or one row if none has.
const summaryQuery = `
	SELECT common_stamp, watermark, state.garbage, state.uptime, ifnull((SELECT uptime FROM log WHERE revision = ?1), -1),
		ifnull(resource, ''), ifnull(first, 0), ifnull(last, 0), ifnull(retagged, 0), ifnull(later.garbage, 0), ifnull(later.uptime, 0),
		` + hasStandbyColumn + `, ` + publishedColumn + `
	FROM state LEFT JOIN (
		SELECT new.resource, min(new.revision) AS first, max(new.revision) AS last,
			max(new.garbage) AS garbage, max(new.uptime) AS uptime,
			max(new.revision) FILTER (WHERE ` + tables.ChangesTags + `) AS retagged
		FROM (SELECT * FROM log WHERE revision > ?1 ORDER BY revision DESC LIMIT ?2) AS new
			LEFT JOIN log AS old ON old.revision = new.previous
		GROUP BY new.resource
	) AS later ON TRUE`

// catchUp reads what has changed since this server's head, and applies it to the state. It returns the newest revision that it saw.
func (c *coordinator) catchUp(db *conn) (head int64, err error) {
	known, knownUptime := c.state.Newest()
	summary := logstate.Summary{After: known, Head: known}
	var foundUptime, configStamp, published int64
	var hasStandby bool
	err = db.Each(func(row backend.Row) error {
		var resource string
		var changed logstate.Span
		var lastTagChange, garbage, uptime int64
		err := row.Scan(&configStamp, &summary.Watermark, &summary.CollectedBytes, &summary.SavedUptime, &foundUptime,
			&resource, &changed.First, &changed.Last, &lastTagChange, &garbage, &uptime, &hasStandby, &published)
		if changed.Last > 0 {
			summary.Add(resource, changed, uptime)
		}
		summary.LastTagChange = max(summary.LastTagChange, lastTagChange)
		summary.GarbageBytes = max(summary.GarbageBytes, garbage)
		return err
	}, summaryQuery, known, int64(backend.MaxRowsPerRead))
	if err != nil {
		return 0, err
	}

	standby := &c.client.standby
	logstate.StoreMax(&standby.safeRevision, known) // it has been shown, if perhaps before there was a standby
	standby.isConfigured.Store(hasStandby)
	if err := c.config.catchUp(db, configStamp); err != nil {
		return 0, err
	}
	// Compaction drops no row that is past the watermark, so the head's row must be there, and the same.
	if summary.Watermark < known && foundUptime != knownUptime {
		return 0, unavailableError{lostRevisionError(known)}
	}
	summary.Head = max(summary.Head, summary.Watermark)
	if err := db.awaitPublished(summary.Head, published); err != nil {
		return 0, err
	}

	c.applyMu.Lock()
	defer c.applyMu.Unlock()
	if summary.SavedUptime > c.state.Clock.Saved().Milliseconds() { // the leader commits that each second, so commits get through
		standby.isStalled.Store(false)
	}
	c.state.Apply(&summary)
	return summary.Head, nil
}

// catchUpOrRecover is catchUp outside a transaction, where it can deal with a database that has gone back in time.
func (c *coordinator) catchUpOrRecover(db *conn) error {
	_, err := c.catchUp(db)
	lost, wentBack := errors.AsType[lostRevisionError](err)
	if !wentBack {
		return err
	}
	if err := c.restartHistory(db, int64(lost)); err != nil {
		return err
	}
	_, err = c.catchUp(db)
	return err
}

// restartHistory is for a database that has gone back under a running server, as after a failover to a standby that lagged.
// Watchers and followers have seen what is lost. So history starts anew beyond that, and they all have to list again.
func (c *coordinator) restartHistory(db *conn, lastSeen int64) error {
	var isNeeded bool
	err := db.Transact(func(backend.Conn) error {
		defer db.DisableTimeouts()()
		history, err := tables.ReadHistory(db)
		if err != nil {
			return err
		}
		isNeeded = history.Watermark < lastSeen // another server may have done it
		if !isNeeded {
			return nil
		}
		now, err := db.now()
		if err != nil {
			return err
		}
		db.gap = backend.Gap{After: history.Head, Before: newRangeStart(max(lastSeen, history.Head), now)}
		return errors.Join(tables.SkipTo(db, db.gap.Before), db.Flush())
	})
	if err == nil && isNeeded {
		c.logger.Error("the database has lost commits, as in a failover to a standby that lagged; all watches start again",
			"database", c.client.name, "lastSeenRevision", lastSeen)
	}
	return err
}
