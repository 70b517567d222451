package postgres

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
)

// coordinator implements backend.Coordinator.
type coordinator struct {
	client *client
	state  *logstate.State
	logger *slog.Logger
	// serverID tells this server from the others, and from itself after a restart.
	serverID int64
	lease    *lease
	config   configFollower
	outage   outage
	// syncPool has a connection of its own, because every request waits for it.
	syncPool *backend.Pool
	// applyMu is held while a summary is applied to the state.
	applyMu sync.Mutex

	mu sync.Mutex
	// nextSync has yet to start its query, so a caller can still join it. It is nil if there is none.
	nextSync *syncCall
}

// syncCall is one catchUp, for all who asked before it began.
type syncCall struct {
	done chan struct{}
	err  error
}

func newCoordinator(client *client, state *logstate.State, logger *slog.Logger) *coordinator {
	serverID := minServerID + rand.Int64N(math.MaxInt32-minServerID)
	c := &coordinator{
		client: client, state: state, logger: logger, serverID: serverID,
		lease: newLease(client, serverID), syncPool: client.newPool(1, probeTimeout),
	}
	c.outage.end()
	return c
}

func (c *coordinator) close() error { return errors.Join(c.lease.conn.Close(), c.syncPool.Close()) }

func (c *coordinator) Sync(ctx context.Context) error {
	c.mu.Lock()
	call := c.nextSync
	if call == nil {
		call = &syncCall{done: make(chan struct{})}
		c.nextSync = call
		go c.runSync(context.WithoutCancel(ctx), call)
	}
	c.mu.Unlock()
	select {
	case <-call.done:
		return call.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *coordinator) runSync(ctx context.Context, call *syncCall) {
	defer close(call.done)
	closeToNewCallers := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.nextSync == call {
			c.nextSync = nil
		}
	}
	call.err = c.syncPool.Use(ctx, func(db backend.Conn) error {
		closeToNewCallers()
		conn := ownConn(db)
		return conn.retryOnceReplicated(func() error { return c.catchUpOrRecover(conn) })
	})
	closeToNewCallers() // in case there was no connection

	switch {
	case errors.Is(call.err, backend.ErrStopped):
	case call.err == nil:
		if wasActive := c.outage.end(); wasActive {
			c.logger.Info("the database is back", "database", c.client.name)
		}
	default:
		if !errors.Is(call.err, backend.ErrUnavailable) { // whatever the cause, no request can be served
			call.err = unavailableError{errors.New(call.err.Error())}
		}
		if wasActive := c.outage.begin(); !wasActive {
			c.logger.Error("requests get 503 until the database is back", "database", c.client.name, "error", call.err)
		}
	}
}

func (c *coordinator) SyncTo(ctx context.Context, revision int64) error {
	if c.state.Knows(revision) {
		return nil
	}
	return c.Sync(ctx)
}

func (c *coordinator) Bounds(ctx context.Context) (backend.History, error) {
	err := c.Sync(ctx)
	return c.state.History(), err
}

// BeginBatch also flushes the reads that the caller has queued.
func (c *coordinator) BeginBatch(db backend.Conn) (head int64, err error) {
	if head, err = c.catchUp(ownConn(db)); err != nil {
		return 0, err
	}
	return db.StartRange(head)
}

// HistoryDropped learns of the new watermark as the other servers do.
func (c *coordinator) HistoryDropped(ctx context.Context, _, _ int64) error { return c.Sync(ctx) }

func (c *coordinator) Lead(ctx context.Context, election string, work func(context.Context) error) error {
	return c.lease.lead(ctx, election, work)
}

func (c *coordinator) WhileConnected() context.Context { return c.outage.whileConnected() }

func (c *coordinator) Status() backend.CoordinatorStatus {
	term, _ := c.lease.campaign(backend.DefaultElection)
	return backend.CoordinatorStatus{IsLeading: term != nil, WaitsForStandby: c.client.standby.isStalled.Load()}
}
