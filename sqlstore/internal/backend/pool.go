package backend

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// PooledConn is a Conn as its Pool sees it.
type PooledConn interface {
	Conn
	// Connect is called before each use. It makes the connection if there is none, or if it is known to be broken.
	Connect(ctx context.Context) error
	Close() error
}

// TooManyConnectionsError is the error of a Connect that the database has refused because it has no connection to spare.
type TooManyConnectionsError struct{ Cause error }

func (e TooManyConnectionsError) Error() string { return e.Cause.Error() }
func (e TooManyConnectionsError) Unwrap() error { return e.Cause }

// Pool lends out a fixed set of connections, first come first served. Each keeps its prepared statements.
type Pool struct {
	// Guard, if set, wraps the work of every Use. OnFailure, if set, is told of each Use that fails.
	// Set them before the pool is shared.
	Guard     func(db Conn, work func(Conn) error) error
	OnFailure func(error)

	size   int
	tokens chan struct{} // one for each idle connection
	closed chan struct{}

	mu     sync.Mutex
	idle   []PooledConn // a stack: the connection used last has the warmest page cache
	uses   int
	lentAt time.Time // kept only by a pool of one
}

// NewPool takes over some connections.
func NewPool(conns ...PooledConn) *Pool {
	p := &Pool{size: len(conns), tokens: make(chan struct{}, len(conns)), closed: make(chan struct{})}
	for _, db := range conns {
		p.release(db)
	}
	return p
}

// Close waits for each connection and closes it. Later calls to Use fail with ErrStopped.
func (p *Pool) Close() error {
	close(p.closed)
	var errs []error
	for range p.size {
		<-p.tokens
		errs = append(errs, p.pop().Close())
	}
	return errors.Join(errs...)
}

// Use runs work on a connection. ctx bounds only the wait for one.
func (p *Pool) Use(ctx context.Context, work func(Conn) error) error {
	db, err := p.acquire(ctx)
	if err == nil {
		defer p.release(db)
		if p.Guard != nil {
			err = p.Guard(db, work)
		} else {
			err = work(db)
		}
	}
	if err != nil && p.OnFailure != nil {
		p.OnFailure(err)
	}
	return err
}

// UseUnguarded is Use without Guard and OnFailure.
func (p *Pool) UseUnguarded(ctx context.Context, work func(Conn) error) error {
	db, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer p.release(db)
	return work(db)
}

// Snapshot is Use with Conn.Snapshot.
func (p *Pool) Snapshot(ctx context.Context, work func(Conn) error) error {
	return p.Use(ctx, func(db Conn) error { return db.Snapshot(work) })
}

// Transact is Use with Conn.Transact.
func (p *Pool) Transact(ctx context.Context, work func(Conn) error) error {
	return p.Use(ctx, func(db Conn) error { return db.Transact(work) })
}

// acquire makes do with the connections that are open while the database has no more to give.
// One that was refused stays out of the pool for a second, so that callers wait for an open one instead.
func (p *Pool) acquire(ctx context.Context) (PooledConn, error) {
	for refusals := 1; ; refusals++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		select {
		case <-p.tokens:
		case <-p.closed:
			return nil, ErrStopped
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		db := p.pop()
		err := db.Connect(ctx)
		if err == nil {
			return db, nil
		}
		if !errors.As(err, new(TooManyConnectionsError)) || refusals == p.size {
			p.releaseUnconnected(db)
			return nil, err
		}
		time.AfterFunc(time.Second, func() { p.releaseUnconnected(db) })
	}
}

// pop takes the top of the stack. The caller has taken a token.
func (p *Pool) pop() PooledConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uses++
	if p.size == 1 {
		p.lentAt = time.Now()
	}
	db := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return db
}

func (p *Pool) release(db PooledConn) {
	p.mu.Lock()
	p.idle = append(p.idle, db)
	p.mu.Unlock()
	p.tokens <- struct{}{}
}

// releaseUnconnected puts a connection at the bottom of the stack, so that the open ones are used first.
func (p *Pool) releaseUnconnected(db PooledConn) {
	p.mu.Lock()
	p.idle = slices.Insert(p.idle, 0, db)
	p.mu.Unlock()
	p.tokens <- struct{}{}
}

// BusyFor returns for how long the connection of a pool of one has been in use, or zero if it is idle.
func (p *Pool) BusyFor() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) > 0 {
		return 0
	}
	return time.Since(p.lentAt)
}

// Uses returns how often a connection has been lent.
func (p *Pool) Uses() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.uses
}

// EachIdle visits the connections that are not in use. None is lent meanwhile.
func (p *Pool) EachIdle(visit func(Conn)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, db := range p.idle {
		visit(db)
	}
}
