// Package tables has the statements on the store's tables that several jobs need: the writer, the checks, export and recovery.
// Each function runs on the caller's connection, in the caller's transaction.
//
// There are four tables.
//
//   - log has a row for each change. Its key is the revision. It links to the previous row of the same object, and holds
//     the labels, the selectable fields, the body, a checksum, the uptime, and a running total of superseded bytes ("garbage").
//     A delete has no body.
//   - latest is the index of keys: the newest revision of each, with its labels, fields and checksum.
//     A deleted key stays until compaction passes it.
//   - tags has the tags of each live key. Only a change to those touches it.
//   - state has one row: the watermark, the saved uptime, the revisions reserved for resources in memory,
//     which key the encrypted bodies are under, and the identities of the files, by which a copy is recognized.
//
// latest and tags follow from log, so they can be rebuilt. There is no other index, because each B-tree that a commit
// touches costs a page of flash.
package tables

import (
	"cmp"
	"context"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

const historyQuery = `SELECT watermark, ` + backend.NewestRevision + ` FROM state`

// ReadHistory returns the span of revisions that can be read.
func ReadHistory(db backend.Conn) (history backend.History, err error) {
	err = db.Row(historyQuery).Scan(&history.Watermark, &history.Head)
	return history, err
}

// QueueCheckInHistory fails with ErrCompacted or ErrFuture for a revision outside the history.
func QueueCheckInHistory(db backend.Conn, revision int64) error {
	return db.QueueQuery(func(row backend.Row) error {
		var history backend.History
		if err := row.Scan(&history.Watermark, &history.Head); err != nil {
			return err
		}
		return cmp.Or(history.Check(revision), backend.StopRows)
	}, historyQuery)
}

// SkipTo makes a later revision both the newest and the oldest, and so drops all history.
func SkipTo(db backend.Conn, revision int64) error {
	const moveWatermark = `
		UPDATE state SET watermark = ?, garbage = ifnull((SELECT max(garbage) FROM log WHERE garbage > state.garbage), garbage)`
	// The log and the index must agree that a row is not needed, since either may be damaged.
	const dropSuperseded = `
		DELETE FROM log WHERE revision IN (
			SELECT previous FROM log UNION SELECT revision FROM log WHERE operation = 3 EXCEPT SELECT revision FROM latest WHERE live)`
	if err := db.Queue(moveWatermark, revision); err != nil {
		return err
	}
	if err := db.Queue(dropSuperseded); err != nil {
		return err
	}
	if err := db.Queue(`DELETE FROM latest WHERE NOT live`); err != nil {
		return err
	}
	return db.QueueCounterReset()
}

// Position is how far a database has come.
type Position struct {
	// Revision is that of the newest change in the database. No object kept in memory has passed Reserved.
	Revision, Reserved int64
	Uptime             time.Duration
	Seal               record.Seal
	// Gaps are those between PostgreSQL's ranges. If it has gone back in time, the revisions that it lost are in one.
	Gaps backend.Gaps
}

// SnapshotPosition is ReadPosition in a snapshot of its own.
func SnapshotPosition(ctx context.Context, readers *backend.Pool) (at Position, err error) {
	err = readers.Snapshot(ctx, func(db backend.Conn) (err error) {
		at, err = ReadPosition(db)
		return err
	})
	return at, err
}

// ReadPosition reads every released format, since a database is backed up before it is migrated.
func ReadPosition(db backend.Conn) (at Position, err error) {
	const query = `
		SELECT ` + backend.NewestRevision + `, uptime, ifnull((SELECT uptime FROM log ORDER BY revision DESC LIMIT 1), 0) FROM state`
	var lastCommit time.Duration
	if err := db.Row(query).Scan(&at.Revision, (*Milliseconds)(&at.Uptime), (*Milliseconds)(&lastCommit)); err != nil {
		return at, err
	}
	at.Uptime = max(at.Uptime, lastCommit)
	if at.Reserved, _, err = ReadInMemory(db); err != nil {
		return at, err
	}
	if at.Seal, err = ReadSeal(db); err != nil {
		return at, err
	}
	at.Gaps, err = db.Gaps()
	return at, err
}

// ReadInMemory returns the last revision reserved for resources in memory, and those resources as a record.NameList.
// It reads every released format.
func ReadInMemory(db backend.Conn) (reserved int64, resources string, err error) {
	if hasColumn, err := db.HasColumn("state", "reserved"); !hasColumn {
		return 0, "", err
	}
	err = db.Row(`SELECT reserved, in_memory FROM state`).Scan(&reserved, &resources)
	return reserved, resources, err
}

// Milliseconds scans an uptime column.
type Milliseconds time.Duration

// Scan implements sql.Scanner.
func (m *Milliseconds) Scan(value any) error {
	count, isNumber := value.(int64)
	*m = Milliseconds(time.Duration(count) * time.Millisecond)
	if !isNumber {
		return record.Damage("an uptime is not a number")
	}
	return nil
}
