package sqlstore

import (
	"context"
	"time"
)

// contact is an unbroken time in which a shared store hears of the commits of others. Store.mu guards it.
type contact struct {
	ctx context.Context
	end context.CancelFunc
	// ending runs during an outage.
	ending *time.Timer
}

// WhileConnected returns a context that ends once a shared store has failed to reach its database for some seconds.
// Other stores may be going on without it, so whoever waits for its changes had better ask one of those.
// A restart of the database is usually over sooner. On SQLite the context never ends.
func (v Cluster) WhileConnected() context.Context {
	s := v.store
	if s.sharing == nil {
		return context.Background()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sharing.contact.ctx
}

func (c *contact) noteFailure() {
	if c.ending == nil {
		c.ending = time.AfterFunc(leasePeriod, c.end)
	}
}

func (c *contact) noteSuccess() {
	if c.ctx == nil || c.ending != nil && !c.ending.Stop() {
		c.ctx, c.end = context.WithCancel(context.Background())
	}
	c.ending = nil
}
