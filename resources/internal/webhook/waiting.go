package webhook

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A request that waits for a webhook counts against no other limit, so the memory that such requests hold is bounded here.
const (
	// A request is reckoned as its connections and stacks, and some copies of its objects.
	bytesPerSeat, copiesPerSeat = 48 << 10, 4

	bytesPerHook = 24 << 20
	bytesInAll   = 2 * bytesPerHook
	// assuredBytes, or one request of any size, are a webhook's however many others hang.
	assuredBytes = 1 << 20
	// A full room is waited for until its oldest call is this old. After that the webhook counts as slow.
	promptReply = time.Second
)

// waitingRoom holds the requests whose webhooks have yet to answer.
type waitingRoom struct {
	mu     sync.Mutex
	bytes  int
	byHook map[hookID]*bench
}

// bench is one webhook's part of the room. It exists only while it has a seat taken.
type bench struct {
	bytes int
	seats []*seat // oldest first
	freed chan struct{}
}

type seat struct {
	since time.Time
	leave func() // may be called again
}

func (w *waitingRoom) enter(ctx context.Context, h *Hook, reviewBytes int) (*seat, error) {
	size := min(bytesPerSeat+copiesPerSeat*reviewBytes, bytesPerHook/2)
	for giveUp := time.Now().Add(promptReply); ; {
		taken, freed, oldest := w.tryToEnter(h.id, size)
		if taken != nil {
			return taken, nil
		}
		select {
		case <-freed:
		case <-time.After(min(time.Until(giveUp), promptReply-time.Since(oldest))):
			return nil, h.crowded()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (w *waitingRoom) tryToEnter(id hookID, size int) (taken *seat, freed <-chan struct{}, oldest time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.byHook[id]
	if b == nil {
		b = &bench{freed: make(chan struct{})}
		w.byHook[id] = b
	} else if own := b.bytes + size; own > bytesPerHook || own > assuredBytes && w.bytes+size > bytesInAll {
		return nil, b.freed, b.seats[0].since
	}
	taken = &seat{since: time.Now()}
	taken.leave = sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.bytes, b.bytes, b.seats = w.bytes-size, b.bytes-size, slices.DeleteFunc(b.seats, func(s *seat) bool { return s == taken })
		close(b.freed)
		if b.freed = make(chan struct{}); len(b.seats) == 0 {
			delete(w.byHook, id)
		}
	})
	w.bytes, b.bytes, b.seats = w.bytes+size, b.bytes+size, append(b.seats, taken)
	return taken, nil, time.Time{}
}
