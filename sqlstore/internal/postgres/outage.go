package postgres

import (
	"context"
	"sync"
	"time"
)

// outage tracks whether Sync is failing, and for how long.
type outage struct {
	mu sync.Mutex
	// connected is cancelled once an outage has lasted as long as a lease, and replaced when that outage ends.
	connected context.Context
	cancel    context.CancelFunc
	// timer calls cancel. It is nil unless there is an outage.
	timer *time.Timer
}

// begin records a failure.
func (o *outage) begin() (wasActive bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timer != nil {
		return true
	}
	o.timer = time.AfterFunc(leaseDuration, o.cancel)
	return false
}

// end records a success. It must be called once before any other method.
func (o *outage) end() (wasActive bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	wasActive = o.timer != nil
	wasCancelled := wasActive && !o.timer.Stop()
	if o.connected == nil || wasCancelled {
		o.connected, o.cancel = context.WithCancel(context.Background())
	}
	o.timer = nil
	return wasActive
}

func (o *outage) isActive() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.timer != nil
}

func (o *outage) whileConnected() context.Context {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.connected
}
