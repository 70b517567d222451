package webhook

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A request that waits for a webhook counts against no other limit, so the memory that such requests hold is bounded here.
const (
	// A call is estimated as a fixed size for its connections and stacks, plus some copies of its review.
	bytesPerCall  = 48 << 10
	copiesPerCall = 4

	// Each webhook may use guaranteedBytes, or make one call of any size, however many other webhooks hang.
	guaranteedBytes = 1 << 20

	// At the memory limit, wait until the webhook's oldest call is this old, then refuse.
	maxWait = time.Second
)

// memoryLimiter accounts for the memory of the requests whose webhooks have yet to answer.
type memoryLimiter struct {
	maxBytes int

	mu     sync.Mutex
	bytes  int
	byHook map[hookID]*hookUsage
}

// hookUsage is one webhook's share. It exists only while the webhook has a call under way.
type hookUsage struct {
	bytes int
	calls []*reservation // oldest first
	// freed is closed and replaced whenever a call ends.
	freed chan struct{}
}

// reservation is the memory for one call.
type reservation struct {
	since   time.Time
	release func() // may be called again
}

// maxBytesPerHook leaves half of the memory to the other webhooks when one hangs.
func (l *memoryLimiter) maxBytesPerHook() int { return l.maxBytes / 2 }

func (l *memoryLimiter) reserve(ctx context.Context, h *Hook, reviewBytes int) (*reservation, error) {
	size := min(bytesPerCall+copiesPerCall*reviewBytes, l.maxBytesPerHook()/2)
	began := time.Now()
	for {
		reserved, freed, oldest := l.tryReserve(h.id, size)
		if reserved != nil {
			return reserved, nil
		}
		select {
		case <-freed:
		case <-time.After(maxWait - max(time.Since(began), time.Since(oldest))):
			return nil, h.tooManyCalls()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// tryReserve returns either a reservation, or what to wait for and the start of the webhook's oldest call.
func (l *memoryLimiter) tryReserve(id hookID, size int) (reserved *reservation, freed <-chan struct{}, oldest time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	usage := l.byHook[id]
	if usage == nil {
		usage = &hookUsage{freed: make(chan struct{})}
		l.byHook[id] = usage
	} else if total := usage.bytes + size; total > l.maxBytesPerHook() || total > guaranteedBytes && l.bytes+size > l.maxBytes {
		return nil, usage.freed, usage.calls[0].since
	}
	reserved = &reservation{since: time.Now()}
	reserved.release = sync.OnceFunc(func() { l.release(id, reserved, size) })
	l.bytes += size
	usage.bytes += size
	usage.calls = append(usage.calls, reserved)
	return reserved, nil, time.Time{}
}

func (l *memoryLimiter) release(id hookID, reserved *reservation, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	usage := l.byHook[id]
	l.bytes -= size
	usage.bytes -= size
	usage.calls = slices.DeleteFunc(usage.calls, func(other *reservation) bool { return other == reserved })
	close(usage.freed)
	usage.freed = make(chan struct{})
	if len(usage.calls) == 0 {
		delete(l.byHook, id)
	}
}
