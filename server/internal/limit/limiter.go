// Package limit bounds what clients can hold at once: requests in flight, and idle connections. When either runs out,
// it is taken from a client that has stalled before it is refused to one that has not. Its types are safe for concurrent use.
package limit

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// The ways in which a request is turned away.
var (
	ErrFull    = errors.New("no slot is free")
	ErrStalled = errors.New("the client stalled, and its slot went to another request")
)

const (
	// stalledAfter is how long a request may wait on its client before it can lose its slot.
	stalledAfter     = 500 * time.Millisecond
	maxQueuedPerSlot = 16
)

// Limiter bounds the requests in flight. Each holds a Slot.
type Limiter struct {
	slots   chan struct{}
	maxWait time.Duration
	queued  atomic.Int64

	mu           sync.Mutex
	transferring map[*Slot]struct{} // the slots whose requests are waiting on their clients
}

// Slot is held by one request in flight.
type Slot struct {
	limiter *Limiter
	// Limiter.mu guards these, which describe the transfer in progress.
	since         time.Time
	interrupt     func()
	isInterrupted bool
}

// NewLimiter returns a limiter at which a request queues for at most maxWait.
func NewLimiter(slots int, maxWait time.Duration) *Limiter {
	return &Limiter{slots: make(chan struct{}, slots), maxWait: maxWait, transferring: map[*Slot]struct{}{}}
}

// Acquire takes a slot, or fails with ErrFull.
func (l *Limiter) Acquire(ctx context.Context) (*Slot, error) {
	select {
	case l.slots <- struct{}{}:
		return &Slot{limiter: l}, nil
	default:
	}
	queued := l.queued.Add(1)
	defer l.queued.Add(-1)
	if queued > maxQueuedPerSlot*int64(cap(l.slots)) {
		return nil, ErrFull
	}
	timeout := time.NewTimer(l.maxWait)
	defer timeout.Stop()
	for {
		l.interruptStalled()
		select {
		case l.slots <- struct{}{}:
			return &Slot{limiter: l}, nil
		case <-time.After(stalledAfter / 2):
		case <-timeout.C:
			return nil, ErrFull
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// interruptStalled ends the oldest transfer, if that has stalled.
func (l *Limiter) interruptStalled() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var oldest *Slot
	for slot := range l.transferring {
		if oldest == nil || slot.since.Before(oldest.since) {
			oldest = slot
		}
	}
	if oldest != nil && time.Since(oldest.since) > stalledAfter {
		delete(l.transferring, oldest)
		oldest.isInterrupted = true
		oldest.interrupt()
	}
}

// Release frees the slot. It does nothing on a nil Slot.
func (s *Slot) Release() {
	if s != nil {
		<-s.limiter.slots
	}
}

// Transfer runs a read or a write whose pace the client sets. If that stalls while
// the limiter is full, interrupt is called to end it, and the error is ErrStalled. The Slot may be nil.
func (s *Slot) Transfer(transfer func() error, interrupt func()) error {
	if s == nil {
		return transfer()
	}
	l := s.limiter
	l.mu.Lock()
	s.since = time.Now()
	s.interrupt = interrupt
	l.transferring[s] = struct{}{}
	l.mu.Unlock()

	err := transfer()

	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.transferring, s)
	if s.isInterrupted {
		s.isInterrupted = false
		return ErrStalled
	}
	return err
}
