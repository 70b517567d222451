// Package writelock has what a write holds while it runs, and lets go of while it waits for a webhook:
// the lock on a contended key, a share of the memory for large objects, and whatever its caller holds.
//
// A [Held] belongs to one write. Everything else here is safe for concurrent use.
package writelock

import (
	"cmp"
	"context"
	"math"

	"golang.org/x/sync/semaphore"

	"github.com/coracle/coracle/sqlstore"
)

// Changing an object takes about expansion times its size in memory, however small the request.
// So objects past smallObjectBytes share a budget while they are being changed.
const (
	expansion        = 10
	smallObjectBytes = 16 << 10
)

// Budget bounds the total size of the large objects that are being changed. One that is larger than the budget takes all of it.
type Budget struct {
	maxBytes int64
	bytes    *semaphore.Weighted
}

// NewBudget returns a budget for as many objects as can be changed in memoryBytes. Zero sets no limit.
func NewBudget(memoryBytes int) *Budget {
	maxBytes := cmp.Or(int64(memoryBytes), math.MaxInt64) / expansion
	return &Budget{maxBytes: maxBytes, bytes: semaphore.NewWeighted(maxBytes)}
}

// Held is what one write holds. The zero value holds nothing.
type Held struct {
	unlockKey func()
	budget    *Budget
	bytes     int64
}

// LockKey waits for the lock on a key.
func (h *Held) LockKey(ctx context.Context, locks *KeyLocks, key sqlstore.Key) (err error) {
	h.unlockKey, err = locks.lock(ctx, key)
	return err
}

// UnlockKey releases that lock, if it is still held.
func (h *Held) UnlockKey() {
	if h.unlockKey != nil {
		h.unlockKey()
		h.unlockKey = nil
	}
}

// TryReserve takes an object's size from a budget, and reports whether there was room. A small object needs none.
func (h *Held) TryReserve(budget *Budget, size int) bool {
	if size <= smallObjectBytes {
		return true
	}
	bytes := min(int64(size), budget.maxBytes)
	if !budget.bytes.TryAcquire(bytes) {
		return false
	}
	h.budget, h.bytes = budget, bytes
	return true
}

// Reserve waits until a budget has room for a large object.
func (h *Held) Reserve(ctx context.Context, budget *Budget, size int) error {
	bytes := min(int64(size), budget.maxBytes)
	if err := budget.bytes.Acquire(ctx, bytes); err != nil {
		return err
	}
	h.budget, h.bytes = budget, bytes
	return nil
}

// Unreserve gives back what has been reserved, if anything.
func (h *Held) Unreserve() {
	if h.budget != nil {
		h.budget.bytes.Release(h.bytes)
		h.budget, h.bytes = nil, 0
	}
}

// WithReleased calls wait while neither the write nor its caller holds anything. The caller's yielder may be nil.
// The lock on a key is not taken again, since it only spares the write some conflicts.
func (h *Held) WithReleased(ctx context.Context, caller Yielder, wait func()) error {
	budget, bytes := h.budget, h.bytes
	h.Unreserve()
	h.UnlockKey()
	if caller != nil {
		caller.Yield()
	}

	wait()

	if caller != nil {
		if err := caller.Resume(ctx); err != nil {
			return err
		}
	}
	if budget == nil {
		return nil
	}
	return h.Reserve(ctx, budget, int(bytes))
}
