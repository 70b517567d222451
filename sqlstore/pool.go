package sqlstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

// pool lends out a fixed set of connections, first come first served. Each keeps its prepared statements.
type pool struct {
	db     *sqlx.DB      // nil if the pool does not own it
	turns  chan struct{} // one for each idle connection
	size   int
	closed chan struct{}
	// onFailure may be nil.
	onFailure func(error)
	// guard, if set, runs all work.
	guard func(db session, work func(session) error) error

	mu   sync.Mutex
	idle []session // a stack: the connection used last has the warmest page cache
	uses int
	lent time.Time // when a pool of one lent its connection
}

func newPool(size int) *pool {
	return &pool{turns: make(chan struct{}, size), closed: make(chan struct{})}
}

func (p *pool) add(db session) {
	p.put(db)
	p.size++
}

func openPool(ctx context.Context, uri, pragmas string, size int) (*pool, error) {
	db, err := sqlx.Open("sqlite", uri)
	if err != nil {
		return nil, err
	}
	p := newPool(size)
	p.db = db
	for range size {
		conn, err := db.Connx(ctx)
		if err == nil {
			prepared := new(statements)
			p.add(session{conn: conn, statements: prepared})
			err = conn.Raw(prepared.attach)
		}
		if err == nil && uri != memoryURI {
			err = conn.Raw(padCommits)
		}
		if err == nil {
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
		errs = append(errs, p.take().close())
	}
	if p.db != nil {
		errs = append(errs, p.db.Close())
	}
	return errors.Join(errs...)
}

func (p *pool) use(ctx context.Context, work func(session) error) error {
	db, err := p.borrow(ctx)
	if err == nil {
		defer p.put(db)
		if p.guard != nil {
			err = p.guard(db, work)
		} else {
			err = work(db)
		}
	}
	if err != nil && p.onFailure != nil {
		p.onFailure(err)
	}
	return err
}

// borrow makes do with the connections that there are, while PostgreSQL has no more to give.
func (p *pool) borrow(ctx context.Context) (db session, err error) {
	for refusals := 1; ; refusals++ {
		if err := ctx.Err(); err != nil {
			return db, err
		}
		select {
		case <-p.turns:
		case <-p.closed:
			return db, ErrStopped
		case <-ctx.Done():
			return db, ctx.Err()
		}
		if db = p.take(); db.link != nil {
			err = db.link.ready(ctx)
		}
		if err == nil {
			return db, nil
		}
		if !postgres.IsOfClass(err, tooManyConnections) || refusals == p.size {
			p.putBack(db)
			return db, err
		}
		refused := db
		time.AfterFunc(beat, func() { p.putBack(refused) })
	}
}

// putBack is put for a session without a connection, which goes to the bottom of the stack.
func (p *pool) putBack(db session) {
	p.mu.Lock()
	p.idle = slices.Insert(p.idle, 0, db)
	p.mu.Unlock()
	p.turns <- struct{}{}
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

const trimInterval = 5 * time.Second

// trimLoop frees the page caches whenever a burst of work is over, until ctx ends.
func (p *pool) trimLoop(ctx context.Context) {
	const quietUses, burstUses = 5, 100
	ticker := time.NewTicker(trimInterval)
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
				_ = db.exec(`PRAGMA shrink_memory`) // failing only keeps the cache
			}
			usesAtTrim = p.uses
		}
		usesAtTick = p.uses
		p.mu.Unlock()
	}
}

// snapshot runs reads that all see the same state.
func (p *pool) snapshot(ctx context.Context, work func(session) error) error {
	return p.use(ctx, func(db session) error { return db.snapshot(work) })
}

// transact runs writes that are committed and synced together, or not at all.
func (p *pool) transact(ctx context.Context, work func(session) error) error {
	return p.use(ctx, func(db session) error { return db.transact(work) })
}
