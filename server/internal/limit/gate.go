// Package limit bounds what clients can hold at once. When something runs out,
// it is taken from a client that has stalled before it is refused to one that has not.
package limit

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// The ways in which a request goes without its place.
var (
	ErrFull      = errors.New("no place is free")
	ErrDisplaced = errors.New("the place went to another request")
)

// stalledAfter is how long a request may wait on its client before it can be displaced.
const stalledAfter = 500 * time.Millisecond

// Gate lets a fixed number of requests in at a time. It is safe for concurrent use.
type Gate struct {
	places   chan struct{}
	patience time.Duration
	queued   atomic.Int64

	mu      sync.Mutex
	waiting map[*Place]struct{} // the places whose requests are waiting on their clients
}

// Place is one request's place in a gate.
type Place struct {
	gate *Gate
	// Gate.mu guards these.
	since     time.Time
	interrupt func()
	displaced bool
}

// NewGate returns a gate at which a request queues for at most patience.
func NewGate(places int, patience time.Duration) *Gate {
	return &Gate{places: make(chan struct{}, places), patience: patience, waiting: map[*Place]struct{}{}}
}

// Enter takes a place, or fails with ErrFull.
func (g *Gate) Enter(ctx context.Context) (*Place, error) {
	const queuePerPlace = 16
	select {
	case g.places <- struct{}{}:
		return &Place{gate: g}, nil
	default:
	}
	defer g.queued.Add(-1)
	if g.queued.Add(1) > queuePerPlace*int64(cap(g.places)) {
		return nil, ErrFull
	}
	giveUp := time.NewTimer(g.patience)
	defer giveUp.Stop()
	for {
		g.displaceStalled()
		select {
		case g.places <- struct{}{}:
			return &Place{gate: g}, nil
		case <-time.After(stalledAfter / 2):
		case <-giveUp.C:
			return nil, ErrFull
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (g *Gate) displaceStalled() {
	g.mu.Lock()
	defer g.mu.Unlock()
	var longest *Place
	for p := range g.waiting {
		if longest == nil || p.since.Before(longest.since) {
			longest = p
		}
	}
	if longest != nil && time.Since(longest.since) > stalledAfter {
		delete(g.waiting, longest)
		longest.displaced = true
		longest.interrupt()
	}
}

// Leave frees the place. A nil Place has none to free.
func (p *Place) Leave() {
	if p != nil {
		<-p.gate.places
	}
}

// AwaitClient runs a transfer whose pace the client sets. If that stalls while
// the gate is full, interrupt is called to end it, and the error is ErrDisplaced.
func (p *Place) AwaitClient(transfer func() error, interrupt func()) error {
	if p == nil {
		return transfer()
	}
	g := p.gate
	g.mu.Lock()
	p.since, p.interrupt, g.waiting[p] = time.Now(), interrupt, struct{}{}
	g.mu.Unlock()

	err := transfer()

	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.waiting, p); p.displaced {
		p.displaced = false
		return ErrDisplaced
	}
	return err
}
