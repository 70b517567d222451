package backend

import (
	"context"
	"errors"
	"slices"
)

// Conn is one connection. Its statements are short and cannot be cancelled, which spares the goroutines that
// database/sql and the driver would start for each.
type Conn interface {
	Pipeline
	Dialect
	RevisionRanges

	// Snapshot runs reads that all see the same state.
	Snapshot(work func(Conn) error) error
	// Transact runs writes that are committed and synced together, or not at all. It holds the database's one write lock
	// from before work reads until the commit is visible, so revisions become visible in order.
	// It may roll back and run work again, but never after it has sent a commit.
	Transact(work func(Conn) error) error
	// DisableTimeouts lifts the time limits from the open transaction. Call restore before that ends.
	DisableTimeouts() (restore func())
}

// Pipeline runs statements. On PostgreSQL the queued ones wait, and share the round trip of the next call that needs
// an answer, which also returns their errors. On SQLite every statement runs at once.
//
// Queries are written for SQLite. An argument is a string, a []byte, an int64 or a bool.
type Pipeline interface {
	// Exec runs a statement.
	Exec(query string, args ...any) error
	// Each visits the rows of a query. A visit may run queries of its own, and may return StopRows.
	// PostgreSQL sends all the rows before the first visit, so a query that is stopped early needs LimitQuery too.
	Each(visit func(Row) error, query string, args ...any) error
	// Row returns the first row of a query. Its Scan fails with sql.ErrNoRows if there is none.
	Row(query string, args ...any) Row

	// Queue queues a statement within a transaction.
	Queue(query string, args ...any) error
	// QueueQuery queues a query. On PostgreSQL, visit runs at the next flush.
	QueueQuery(visit func(Row) error, query string, args ...any) error
	// Flush runs whatever is queued.
	Flush() error
}

// StopRows is returned by a visit to skip the remaining rows. It is not reported as an error.
var StopRows = errors.New("enough rows") //nolint:revive,staticcheck // a signal, named as fs.SkipAll is

// Phrases of SQLite's that PostgreSQL's connection replaces, as it does ifnull. All other SQL must suit both.
const (
	// NewestRevision is the last revision that was given out.
	NewestRevision = `ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'log'), 0)`
	// EachNumber is the table of the numbers in the JSON array that is the first argument.
	EachNumber = `json_each(?1)`
	// SetLatest inserts or replaces a key's entry in the index.
	SetLatest = `INSERT OR REPLACE INTO latest (resource, key, revision, live, uptime, labels, fields, checksum)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?)`
)

// Dialect is what no common SQL can express.
type Dialect interface {
	// PageLimit returns how far to read for a page of some bytes. wantedRows is zero unless the caller knows how many it needs.
	PageLimit(pageBytes, wantedRows int) Limit
	// LimitQuery makes an ordered query end with the first row that comes after a limit is reached. rowSize is SQL.
	// On SQLite, which makes each row only when it is asked for, it changes nothing.
	LimitQuery(limit Limit, rowSize, query string, args ...any) (string, []any)
	// HasColumn is for reading an older format without migrating it, which is done only on SQLite.
	HasColumn(table, column string) (bool, error)
	// FindFirst returns the first value of a query that may take long. On SQLite, ctx can interrupt it.
	FindFirst(ctx context.Context, query string, args ...any) (value string, found bool, err error)
	// CheckPages verifies the database's own structures. On PostgreSQL that is left to its own tools.
	CheckPages(ctx context.Context) error
}

// MaxRowsPerRead keeps each read short, so that it neither hogs a connection nor pins the WAL.
const MaxRowsPerRead = 4096

// Limit is how far one read may go.
type Limit struct{ Rows, Bytes int }

// IsReached reports whether a read that has come this far must stop.
func (l Limit) IsReached(rows, bytes int) bool { return rows >= l.Rows || bytes >= l.Bytes }

// RevisionRanges is how revisions are numbered. On SQLite those in the history are consecutive.
// On PostgreSQL each connection that writes starts a new range, which leaves a gap before it.
type RevisionRanges interface {
	// StartRange returns the revision that the connection's next write follows. The caller holds the write lock.
	StartRange(head int64) (int64, error)
	// QueueCounterReset makes the watermark the newest revision.
	QueueCounterReset() error
	// SkipGap returns the revision just before the first one that the log has after a revision.
	SkipGap(after int64) (int64, error)
	// EndOfRead returns how far a read of MaxRowsPerRead rows gets in a span of the log.
	EndOfRead(after, through int64) (int64, error)
	// QueueCheckNotLost fails with ErrCompacted for a past revision that lies in a gap. Zero passes.
	QueueCheckNotLost(revision int64) error
	// Gaps returns those that the database has a record of.
	Gaps() (Gaps, error)
	// MissingRevisionsQuery returns a query that finds a row if the history lacks a revision that no gap explains.
	MissingRevisionsQuery() string
}

// Gap is revisions that a database has skipped, neither bound included. It knows nothing of what they were used for elsewhere.
type Gap struct {
	After  int64 `json:"after"`
	Before int64 `json:"before"`
}

// Gaps are in no order, and may overlap.
type Gaps []Gap

// Has reports whether a revision lies in one of them.
func (g Gaps) Has(revision int64) bool {
	return slices.ContainsFunc(g, func(gap Gap) bool { return gap.After < revision && revision < gap.Before })
}
