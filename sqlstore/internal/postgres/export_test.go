//go:build interop

package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

const (
	MinServerID      = minServerID
	MaxIndexEntry    = maxIndexEntry
	ReadConnections  = readConnections
	RelistenInterval = relistenInterval
)

func NewRangeStart(head int64, now time.Time) int64 { return newRangeStart(head, now) }

func (d *Database) ServerID() int64            { return d.coordinator.serverID }
func (d *Database) Schema() int64              { return d.client.schema.Load() }
func (d *Database) Generation() *atomic.Int64  { return &d.client.generation }
func (d *Database) Listen(ctx context.Context) { d.coordinator.listen(ctx) }
func (d *Database) Poll(ctx context.Context)   { d.coordinator.poll(ctx) }

// RenewLease is one round of the lease's loop, for a test that decides when a server is frozen.
func (d *Database) RenewLease(ctx context.Context) error {
	err := d.coordinator.lease.renew(ctx)
	if err != nil {
		d.coordinator.lease.resign()
	}
	return err
}

// ShortenTimeouts shortens the time for which a store waits for an answer.
func (d *Database) ShortenTimeouts() {
	for _, pool := range []*backend.Pool{d.readers, d.writer} {
		pool.EachIdle(func(db backend.Conn) { ownConn(db).timeout = probeTimeout })
	}
}
