package postgres

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/pgconnect"
)

// conn implements backend.Conn. Statements queue until an answer is needed, and then share a round trip.
type conn struct {
	client *client
	sql    *sqlx.Conn // nil while it is not connected
	// generation is the client's when it connected.
	generation int64
	// timeout bounds a round trip, unless it is zero.
	timeout      time.Duration
	translations map[string]translation // by query
	queue        []statement
	// trailer, if set, ends every round trip. It returns one row.
	trailer *statement

	// The connection writes only revisions after rangeStart, which is chosen before its first write.
	rangeStart int64
	hasRange   bool
	// gap is what the open transaction skips, if it writes.
	gap backend.Gap
}

type statement struct {
	sql   string
	args  []any
	visit func(backend.Row) error // nil if the rows are not wanted
	rows  []backend.Values[any]
}

func (c *client) newConn(timeout time.Duration) *conn {
	return &conn{client: c, timeout: timeout, translations: map[string]translation{}}
}

// ownConn returns a connection from one of this package's pools as what it is.
func ownConn(db backend.Conn) *conn { return db.(*conn) }

// Connect replaces a connection from an earlier generation, so that no request fails just to find out that it has died.
func (c *conn) Connect(ctx context.Context) (err error) {
	if c.sql != nil && c.generation == c.client.generation.Load() {
		return nil
	}
	c.disconnect()
	c.generation = c.client.generation.Load()
	c.rangeStart, c.hasRange = 0, false
	c.sql, err = c.client.dial(ctx)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case pgconnect.IsOfClass(err, tooManyConnections):
		return unavailableError{backend.TooManyConnectionsError{Cause: err}}
	}
	return unavailableError{err}
}

func (c *conn) Close() error {
	c.disconnect()
	return nil
}

func (c *conn) disconnect() {
	if c.sql != nil {
		_ = c.sql.Close() // the database rolls back whatever is open
	}
	c.sql, c.queue = nil, nil
}

// markLost disconnects, and has the client's other connections replaced too.
func (c *conn) markLost() {
	c.disconnect()
	c.client.generation.CompareAndSwap(c.generation, c.generation+1)
}

// enqueue takes a nil visit if the rows are not wanted.
func (c *conn) enqueue(visit func(backend.Row) error, query string, args ...any) {
	t, isKnown := c.translations[query]
	if !isKnown {
		t = translate(query, args)
		c.translations[query] = t
	}
	c.queue = append(c.queue, statement{sql: t.sql, args: t.arrange(args), visit: visit})
}

func (c *conn) Queue(query string, args ...any) error { return c.QueueQuery(nil, query, args...) }

func (c *conn) QueueQuery(visit func(backend.Row) error, query string, args ...any) error {
	c.enqueue(visit, query, args...)
	return nil
}

func (c *conn) Exec(query string, args ...any) error { return c.Each(nil, query, args...) }

func (c *conn) Each(visit func(backend.Row) error, query string, args ...any) error {
	c.enqueue(visit, query, args...)
	return c.Flush()
}

func (c *conn) Row(query string, args ...any) backend.Row { return backend.FirstRow(c, query, args) }

// Flush visits the rows once all have come, so a visit can make queries of its own.
func (c *conn) Flush() error {
	sent := c.queue
	c.queue = nil
	if len(sent) == 0 {
		return nil
	}
	if c.trailer != nil {
		sent = append(sent, *c.trailer)
	}
	if err := c.roundTrip(sent); err != nil {
		return err
	}
	if c.trailer != nil { // it is visited first, since another visit may fail or make a later round trip
		last := len(sent) - 1
		sent = append([]statement{sent[last]}, sent[:last]...)
	}
	for _, s := range sent {
		for _, row := range s.rows {
			if err := s.visit(row); errors.Is(err, backend.StopRows) {
				break
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// unansweredError is for a round trip that the database may have carried out.
type unansweredError struct{ unavailableError }

func (c *conn) roundTrip(statements []statement) error {
	if c.sql == nil {
		return unavailableError{sql.ErrConnDone}
	}
	ctx, cancel := c.deadline()
	defer cancel()
	err := withDriver(c.sql, func(driver *pgx.Conn) error {
		var batch pgx.Batch
		for i := range statements {
			s := &statements[i]
			queued := batch.Queue(s.sql, s.args...)
			if s.visit != nil {
				queued.Query(s.collect)
			}
		}
		return driver.SendBatch(ctx, &batch).Close()
	})
	switch {
	case err == nil:
	case isClosed(c.sql) || ctx.Err() != nil:
		c.markLost()
		return unansweredError{unavailableError{err}}
	case pgconnect.IsOfClass(err, lockTimedOut):
		return unavailableError{err}
	case pgconnect.IsOfClass(err, readOnlyTransaction, outOfResources, interrupted, systemFault):
		c.disconnect() // the next connection may reach another host
		return unavailableError{err}
	}
	return err
}

func (c *conn) deadline() (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return context.Background(), func() {}
	}
	return context.WithTimeout(context.Background(), c.timeout)
}

func (s *statement) collect(rows pgx.Rows) error {
	for rows.Next() {
		row, err := rows.Values()
		if err != nil {
			return err
		}
		s.rows = append(s.rows, row)
	}
	return rows.Err()
}
