package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
)

// pool lends out a fixed set of connections, first come first served. Each keeps its prepared statements.
type pool struct {
	db     *sqlx.DB
	turns  chan struct{} // one for each idle connection
	size   int
	closed chan struct{}

	mu   sync.Mutex
	idle []session // a stack: the connection used last has the warmest page cache
	uses int
	lent time.Time // when a pool of one lent its connection
}

// session is one connection. Its statements are all short and cannot be cancelled,
// which spares the goroutines that database/sql and the driver would start for each.
type session struct {
	conn       *sqlx.Conn
	statements map[string]*sql.Stmt
}

func openPool(ctx context.Context, uri, pragmas string, size int) (*pool, error) {
	db, err := sqlx.Open("sqlite", uri)
	if err != nil {
		return nil, err
	}
	p := &pool{db: db, turns: make(chan struct{}, size), closed: make(chan struct{})}
	for range size {
		conn, err := db.Connx(ctx)
		if err == nil {
			p.put(session{conn: conn, statements: map[string]*sql.Stmt{}})
			p.size++
			_, err = conn.ExecContext(ctx, pragmas)
		}
		if err != nil {
			return nil, errors.Join(err, p.close())
		}
	}
	return p, nil
}

func (p *pool) close() error {
	close(p.closed)
	var errs []error
	for range p.size {
		<-p.turns
		db := p.take()
		for _, statement := range db.statements {
			errs = append(errs, statement.Close())
		}
		errs = append(errs, db.conn.Close())
	}
	return errors.Join(append(errs, p.db.Close())...)
}

func (p *pool) use(ctx context.Context, work func(session) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-p.turns:
	case <-p.closed:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
	db := p.take()
	defer p.put(db)
	return work(db)
}

func (p *pool) take() session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.uses++; p.size == 1 {
		p.lent = time.Now()
	}
	db := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return db
}

func (p *pool) put(db session) {
	p.mu.Lock()
	p.idle = append(p.idle, db)
	p.mu.Unlock()
	p.turns <- struct{}{}
}

// busyFor returns for how long a pool of one has been without its connection.
func (p *pool) busyFor() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) > 0 {
		return 0
	}
	return time.Since(p.lent)
}

// trimLoop frees the page caches whenever a burst of work is over, until ctx ends.
func (p *pool) trimLoop(ctx context.Context) {
	const interval, quietUses, burstUses = 5 * time.Second, 5, 100
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for usesAtTick, usesAtTrim := 0, 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		p.mu.Lock()
		if p.uses-usesAtTick <= quietUses && p.uses-usesAtTrim > burstUses {
			for _, db := range p.idle {
				_, _ = db.exec(`PRAGMA shrink_memory`) // failing only keeps the cache
			}
			usesAtTrim = p.uses
		}
		usesAtTick = p.uses
		p.mu.Unlock()
	}
}

// snapshot runs reads that all see the same state.
func (p *pool) snapshot(ctx context.Context, work func(session) error) error {
	return p.use(ctx, func(db session) error { return db.within(`BEGIN`, work) })
}

// transact runs writes that are committed and synced together, or not at all.
func (p *pool) transact(ctx context.Context, work func(session) error) error {
	return p.use(ctx, func(db session) error { return db.within(`BEGIN IMMEDIATE`, work) })
}

func (db session) within(begin string, work func(session) error) error {
	if _, err := db.exec(begin); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			_, _ = db.exec(`ROLLBACK`) // fails when the error has made SQLite roll back by itself
		}
	}()
	if err := work(db); err != nil {
		return err
	}
	_, err := db.exec(`COMMIT`)
	committed = err == nil
	return err
}

func (db session) prepared(query string) (*sql.Stmt, error) {
	if statement, ok := db.statements[query]; ok {
		return statement, nil
	}
	statement, err := db.conn.PrepareContext(context.Background(), query)
	if err == nil {
		db.statements[query] = statement
	}
	return statement, err
}

func (db session) exec(query string, args ...any) (sql.Result, error) {
	statement, err := db.prepared(query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(context.Background(), args...)
}

type scanner interface{ Scan(into ...any) error }

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }

func (db session) row(query string, args ...any) scanner {
	statement, err := db.prepared(query)
	if err != nil {
		return failedRow{err}
	}
	return statement.QueryRowContext(context.Background(), args...)
}

// errEnough ends each early, without an error.
var errEnough = errors.New("enough rows")

func (db session) each(visit func(scanner) error, query string, args ...any) error {
	statement, err := db.prepared(query)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(context.Background(), args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := visit(rows); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// blob scans a column without database/sql's defensive copy. The driver allocates each blob afresh.
type blob []byte

func (b *blob) Scan(value any) error {
	*b, _ = value.([]byte)
	return nil
}
