package writelock

import (
	"context"
	"sync"
)

// Yielder is something that the caller of a write holds and others need, such as a slot among the requests in flight.
// The write calls Yield before each wait for a webhook, and Resume afterwards.
type Yielder interface {
	Yield()
	Resume(context.Context) error
}

// Share returns one yielder for several writes that run together. It yields while any of them waits. Given nil, it returns nil.
func Share(yielder Yielder) Yielder {
	if yielder == nil {
		return nil
	}
	return &sharedYielder{inner: yielder}
}

type sharedYielder struct {
	inner   Yielder
	mu      sync.Mutex
	waiting int
}

func (s *sharedYielder) Yield() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting++
	if s.waiting == 1 {
		s.inner.Yield()
	}
}

func (s *sharedYielder) Resume(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting--
	if s.waiting == 0 {
		return s.inner.Resume(ctx)
	}
	return nil
}
