package sqlite

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"io"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// conn implements backend.Conn. Its statements go to the driver directly: it has one user at a time and a few plain types,
// so database/sql's locks and conversions would only add a tenth to each read.
type conn struct {
	consecutiveRevisions
	db       *sqlx.DB   // shared by the connections of a pool
	sql      *sqlx.Conn // keeps raw open, and from anybody else
	raw      sqldriver.Conn
	prepared map[string]statement // by query
}

type statement interface {
	sqldriver.Stmt
	sqldriver.StmtExecContext
	sqldriver.StmtQueryContext
}

// sqlConn returns database/sql's view of a connection from one of this package's pools.
func sqlConn(db backend.Conn) *sqlx.Conn { return db.(*conn).sql }

func openPool(ctx context.Context, uri, pragmas string, size int) (*backend.Pool, error) {
	db, err := sqlx.Open("sqlite", uri)
	if err != nil {
		return nil, err
	}
	var conns []backend.PooledConn
	for range size {
		c := &conn{db: db, prepared: map[string]statement{}}
		if c.sql, err = db.Connx(ctx); err != nil {
			return nil, errors.Join(err, backend.NewPool(conns...).Close(), db.Close())
		}
		conns = append(conns, c)
		if err := c.setUp(ctx, uri, pragmas); err != nil {
			return nil, errors.Join(err, backend.NewPool(conns...).Close())
		}
	}
	return backend.NewPool(conns...), nil
}

func (c *conn) setUp(ctx context.Context, uri, pragmas string) error {
	err := c.sql.Raw(func(raw any) error {
		c.raw = raw.(sqldriver.Conn)
		if uri == memoryURI {
			return nil
		}
		return padCommits(raw)
	})
	if err != nil {
		return err
	}
	_, err = c.sql.ExecContext(ctx, pragmas)
	return err
}

func (c *conn) Connect(context.Context) error { return nil }

// Close closes the shared sqlx.DB too. That leaves the other connections usable, and closes each when it is given back.
func (c *conn) Close() error {
	var errs []error
	for _, prepared := range c.prepared {
		errs = append(errs, prepared.Close())
	}
	return errors.Join(append(errs, c.sql.Close(), c.db.Close())...)
}

func (c *conn) Snapshot(work func(backend.Conn) error) error { return c.within(`BEGIN`, work) }

func (c *conn) Transact(work func(backend.Conn) error) error {
	return c.within(`BEGIN IMMEDIATE`, work)
}

func (c *conn) within(begin string, work func(backend.Conn) error) error {
	if err := c.Exec(begin); err != nil {
		return err
	}
	isCommitted := false
	defer func() {
		if !isCommitted {
			_ = c.Exec(`ROLLBACK`) // fails when the error has made SQLite roll back by itself
		}
	}()
	if err := work(c); err != nil {
		return err
	}
	err := c.Exec(`COMMIT`)
	isCommitted = err == nil
	return err
}

func (c *conn) DisableTimeouts() (restore func()) { return func() {} }

func (c *conn) prepare(query string) (statement, error) {
	if prepared, isKnown := c.prepared[query]; isKnown {
		return prepared, nil
	}
	prepared, err := c.raw.Prepare(query)
	if err != nil {
		return nil, err
	}
	c.prepared[query] = prepared.(statement)
	return c.prepared[query], nil
}

func numbered(args []any) []sqldriver.NamedValue {
	parameters := make([]sqldriver.NamedValue, len(args))
	for i, arg := range args {
		parameters[i] = sqldriver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return parameters
}

func (c *conn) Exec(query string, args ...any) error {
	prepared, err := c.prepare(query)
	if err != nil {
		return err
	}
	_, err = prepared.ExecContext(context.Background(), numbered(args))
	return err
}

func (c *conn) Each(visit func(backend.Row) error, query string, args ...any) error {
	prepared, err := c.prepare(query)
	if err != nil {
		return err
	}
	rows, err := prepared.QueryContext(context.Background(), numbered(args))
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // it only repeats the error of a step
	values := make(backend.Values[sqldriver.Value], len(rows.Columns()))
	row := backend.Row(values) // converted once, since that allocates
	for {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(row); errors.Is(err, backend.StopRows) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (c *conn) Row(query string, args ...any) backend.Row { return backend.FirstRow(c, query, args) }

func (c *conn) Queue(query string, args ...any) error { return c.Exec(query, args...) }

func (c *conn) QueueQuery(visit func(backend.Row) error, query string, args ...any) error {
	return c.Each(visit, query, args...)
}

func (c *conn) Flush() error { return nil }
