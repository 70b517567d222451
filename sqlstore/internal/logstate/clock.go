package logstate

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// Clock tells the uptime: how long the database has been open, summed over restarts. It never depends on the wall clock.
// Each row of the log carries the uptime, so every commit saves it.
type Clock struct {
	openedAt time.Time
	atOpen   time.Duration
	ahead    atomic.Int64 // the nanoseconds that it has been put forward by, to keep up with other servers
	saved    atomic.Int64 // in milliseconds
}

func (c *Clock) start(uptime time.Duration) { c.openedAt, c.atOpen = time.Now(), uptime }

// StartWith makes the clock tell the same time as another. Call it before the clock is shared.
func (c *Clock) StartWith(other *Clock) { c.openedAt, c.atOpen = other.openedAt, other.atOpen }

// Uptime returns the present uptime.
func (c *Clock) Uptime() time.Duration {
	return c.atOpen + time.Since(c.openedAt) + time.Duration(c.ahead.Load())
}

// Saved returns an uptime that is durable: after a crash the clock starts from there or later.
func (c *Clock) Saved() time.Duration {
	return max(c.atOpen, time.Duration(c.saved.Load())*time.Millisecond)
}

const saveUptime = `UPDATE state SET uptime = ?1 WHERE uptime < ?1`

// QueueSave stores the present uptime in the open transaction.
func (c *Clock) QueueSave(db backend.Conn) error {
	return db.Queue(saveUptime, c.Uptime().Milliseconds())
}

// Save stores the present uptime in a transaction of its own, and moves Saved forward.
func (c *Clock) Save(ctx context.Context, writer *backend.Pool) error {
	var uptime int64
	err := writer.Transact(ctx, func(db backend.Conn) error {
		uptime = c.Uptime().Milliseconds()
		return db.Queue(saveUptime, uptime)
	})
	if err != nil {
		return err
	}
	StoreMax(&c.saved, uptime)
	return nil
}

// CatchUp puts the clock forward, if need be, to an uptime in milliseconds that another server has saved.
func (c *Clock) CatchUp(saved int64) {
	StoreMax(&c.ahead, int64(time.Duration(saved)*time.Millisecond-c.atOpen-time.Since(c.openedAt)))
	StoreMax(&c.saved, saved)
}
