package access

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Tokens expire by the store's uptime whatever the clock says. A crash takes the uptime back to the
// last commit. So it is saved when a token expires, and now and then while one is used.

// mostUnsaved is how much of a token's life a power cut can give back to somebody who keeps using it.
const mostUnsaved = 10 * time.Minute

type expiries struct {
	due signal

	mu sync.Mutex
	// saveAt holds the uptimes at which to save it, in order.
	saveAt []time.Duration
	// stopWaiting ends a wait that all share, so that a stalled disk holds them up once. It is nil after a save.
	waiting     context.Context
	stopWaiting context.CancelFunc
}

func (e *expiries) saveUptimeAt(uptime time.Duration) {
	const most = 4096
	e.mu.Lock()
	defer e.mu.Unlock()
	if i, isKnown := slices.BinarySearch(e.saveAt, uptime); !isKnown {
		e.saveAt = slices.Insert(e.saveAt, i, uptime)
		e.saveAt = e.saveAt[:min(len(e.saveAt), most)]
		e.due.send()
	}
}

func (e *expiries) nextSave() <-chan struct{} {
	const patience = 500 * time.Millisecond
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopWaiting == nil {
		e.waiting, e.stopWaiting = context.WithTimeout(context.Background(), patience)
	}
	return e.waiting.Done()
}

// expect notes when a token that has no object will expire. Those of one minute share a write.
func (e *expiries) expect(expiresAt time.Duration) {
	e.saveUptimeAt(expiresAt.Truncate(time.Minute) + time.Minute)
}

// hasPassed gives the disk a moment to make an expiry durable, before anybody is told of it.
func (c *Service) hasPassed(ctx context.Context, expiresAt time.Duration) bool {
	now, saved := c.Store.Uptime(), c.Store.SavedUptime()
	switch {
	case now < expiresAt:
		c.saveUptimeWithin(now, mostUnsaved)
	case saved < expiresAt:
		done := c.expiries.nextSave()
		c.expiries.saveUptimeAt(expiresAt)
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return now >= expiresAt
}

// saveUptimeWithin has the uptime saved once more than most of it is unsaved. Early in a run it is saved each time
// that the run has doubled in length, so a server that keeps crashing still counts half of its time.
func (c *Service) saveUptimeWithin(now, most time.Duration) {
	const least = 2 * time.Second
	saved := c.Store.SavedUptime()
	if due := saved + min(max(saved-c.thisRun.startUptime, least), most); now > due {
		c.expiries.saveUptimeAt(due)
	}
}

func (c *Service) saveDueUptime(ctx context.Context) (time.Duration, error) {
	next, err := c.saveIfDue(ctx)
	return c.until(next), err
}

// until takes zero as never.
func (c *Service) until(uptime time.Duration) time.Duration {
	if uptime == 0 {
		return 0
	}
	return max(uptime-c.Store.Uptime(), time.Millisecond)
}

func (c *Service) saveIfDue(ctx context.Context) (next time.Duration, err error) {
	e, now := &c.expiries, c.Store.Uptime()
	e.mu.Lock()
	passed, _ := slices.BinarySearch(e.saveAt, now)
	isUnsaved := passed > 0 && e.saveAt[passed-1] > c.Store.SavedUptime()
	e.mu.Unlock()
	if isUnsaved {
		if err := c.Store.SaveUptime(ctx); err != nil {
			return 0, err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	saved := c.Store.SavedUptime()
	before := len(e.saveAt)
	if e.saveAt = slices.DeleteFunc(e.saveAt, func(at time.Duration) bool { return at <= saved }); len(e.saveAt) < before && e.stopWaiting != nil {
		e.stopWaiting()
		e.stopWaiting = nil
	}
	if len(e.saveAt) > 0 {
		next = e.saveAt[0]
	}
	return next, nil
}

// earlier takes zero as never.
func earlier(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
