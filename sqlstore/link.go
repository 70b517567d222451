package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

// link is a session's connection to PostgreSQL. Statements queue until an answer is needed, and then share a round trip.
type link struct {
	*datastore
	conn *sqlx.Conn // nil while there is none
	// madeAfter is the count of losses when it was made.
	madeAfter int64
	// timeout bounds a round trip, unless it is zero.
	timeout      time.Duration
	translations map[string]translation
	queue        []queued
	// trailer, if set, ends every round trip. It returns one row.
	trailer *queued
	// The connection writes only revisions after rangeStart, which is chosen before its first write.
	rangeStart int64
	hasRange   bool
	// gap is what the open transaction skips, if it writes.
	gap Gap
}

type queued struct {
	sql   string
	args  []any
	visit func(scanner) error // nil if the rows are not wanted
	rows  []values[any]
}

// ready spares a request from finding out that a connection has died with the others.
func (l *link) ready(ctx context.Context) error {
	if l.conn != nil && l.madeAfter == l.losses.Load() {
		return nil
	}
	l.hangUp()
	return l.dial(ctx)
}

func (l *link) dial(ctx context.Context) (err error) {
	l.madeAfter, l.rangeStart, l.hasRange = l.losses.Load(), 0, false
	if l.conn, err = l.connect(ctx); err != nil && ctx.Err() == nil {
		return outage{err}
	}
	return err
}

func (l *link) hangUp() {
	if l.conn != nil {
		_ = l.conn.Close() // the database rolls back whatever is open
	}
	l.conn, l.queue = nil, nil
}

func (l *link) lose() {
	l.hangUp()
	l.losses.CompareAndSwap(l.madeAfter, l.madeAfter+1)
}

func (l *link) add(visit func(scanner) error, query string, args []any) {
	t, isKnown := l.translations[query]
	if !isKnown {
		t = translate(query, args)
		l.translations[query] = t
	}
	l.queue = append(l.queue, queued{sql: t.sql, args: t.pick(args), visit: visit})
}

// flush visits the rows once all have come, so a visit can make queries of its own.
func (l *link) flush() error {
	sent := l.queue
	if l.queue = nil; len(sent) == 0 {
		return nil
	}
	if l.trailer != nil {
		sent = append(sent, *l.trailer)
	}
	if err := l.exchange(sent); err != nil {
		return err
	}
	if last := len(sent) - 1; l.trailer != nil { // it is visited first, since another visit may fail or make a later round trip
		sent = append([]queued{sent[last]}, sent[:last]...)
	}
	for _, statement := range sent {
		for _, row := range statement.rows {
			if err := statement.visit(row); errors.Is(err, errEnough) {
				break
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// unanswered is a round trip that the database may have carried out.
type unanswered struct{ outage }

func (l *link) exchange(statements []queued) error {
	if l.conn == nil {
		return outage{sql.ErrConnDone}
	}
	ctx, cancel := l.deadline()
	defer cancel()
	err := withDriver(l.conn, func(driver *pgx.Conn) error {
		var batch pgx.Batch
		for i := range statements {
			if statement, entry := &statements[i], batch.Queue(statements[i].sql, statements[i].args...); statement.visit != nil {
				entry.Query(statement.collect)
			}
		}
		return driver.SendBatch(ctx, &batch).Close()
	})
	const readOnly, outOfResources, interrupted, systemFault = "25006", "53", "57", "58"
	switch {
	case err == nil:
	case isLost(l.conn) || ctx.Err() != nil:
		l.lose()
		return unanswered{outage{err}}
	case postgres.IsOfClass(err, lockTimedOut):
		return outage{err}
	case postgres.IsOfClass(err, readOnly, outOfResources, interrupted, systemFault):
		l.hangUp() // the next may reach another host
		return outage{err}
	}
	return err
}

func (l *link) deadline() (context.Context, context.CancelFunc) {
	if l.timeout == 0 {
		return context.Background(), func() {}
	}
	return context.WithTimeout(context.Background(), l.timeout)
}

func (q *queued) collect(rows pgx.Rows) error {
	for rows.Next() {
		row, err := rows.Values()
		if err != nil {
			return err
		}
		q.rows = append(q.rows, row)
	}
	return rows.Err()
}

// rollBack leaves no transaction open, if need be by hanging up.
func (l *link) rollBack() {
	if l.queue = nil; l.conn == nil {
		return
	}
	ctx, cancel := l.deadline()
	defer cancel()
	err := withDriver(l.conn, func(driver *pgx.Conn) error {
		const idle = 'I'
		if driver.PgConn().TxStatus() == idle {
			return nil
		}
		return driver.PgConn().Exec(ctx, `ROLLBACK`).Close()
	})
	if err != nil {
		l.lose()
	}
}
