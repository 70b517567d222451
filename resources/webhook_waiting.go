package resources

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A write holds nothing while it waits for a webhook. So a slow one holds up no other write, and one that calls back cannot deadlock.

// Yielder is what the maker of a write holds that others need, such as a place among the requests in flight.
// It is left before each wait for a webhook, and returned to afterwards.
type Yielder interface {
	Yield()
	Resume(context.Context) error
}

type (
	placeKey         struct{}
	noWebhookWaitKey struct{}
)

// WithYielder gives a Yielder to the requests that have none of their own. It must allow nested and concurrent calls.
func WithYielder(ctx context.Context, place Yielder) context.Context {
	return context.WithValue(ctx, placeKey{}, place)
}

// WithoutWebhookWait has a write that would call a webhook fail at once, with ErrWebhook.
func WithoutWebhookWait(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWebhookWaitKey{}, true)
}

func errCannotWait() error { return fmt.Errorf("%w, which cannot be waited for now", ErrWebhook) }

func (req *Request) place(ctx context.Context) Yielder {
	if req.Yielder != nil {
		return req.Yielder
	}
	place, _ := ctx.Value(placeKey{}).(Yielder)
	return place
}

// holdings are what the pipeline itself has taken for a write.
type holdings struct {
	endTurn    func() // at a contended key
	largeBytes int64  // of the budget for large objects
}

// holdTurn returns what to call in unlock's place. A turn that is given up is not taken again.
func (a *admission) holdTurn(unlock func()) func() {
	if a == nil {
		return unlock
	}
	a.held.endTurn = sync.OnceFunc(unlock)
	return a.held.endTurn
}

// holdLarge notes a share of the budget for large objects, which releaseLarge gives back.
func (a *admission) holdLarge(size int64) {
	if a != nil {
		a.held.largeBytes = size
	}
}

func releaseLarge(budget *semaphore.Weighted, a *admission, size int64) {
	if a != nil {
		size, a.held.largeBytes = a.held.largeBytes, 0
	}
	budget.Release(size)
}

func (a *admission) Aside(ctx context.Context, wait func()) error {
	if ctx.Value(noWebhookWaitKey{}) != nil {
		return errCannotWait()
	}
	place, size := a.req.place(ctx), a.held.largeBytes
	budget := a.registry.budgetFor(a.req.Resource)
	if releaseLarge(budget, a, size); a.held.endTurn != nil {
		a.held.endTurn()
	}
	if place != nil {
		place.Yield()
	}
	wait()
	if place != nil {
		if err := place.Resume(ctx); err != nil {
			return err
		}
	}
	if size > 0 {
		if err := budget.Acquire(ctx, size); err != nil {
			return err
		}
		a.held.largeBytes = size
	}
	return nil
}

// sharedPlace is one place for writes that run together. It is left while any of them waits.
type sharedPlace struct {
	place   Yielder // may be nil
	mu      sync.Mutex
	waiting int
}

func (s *sharedPlace) Yield() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting++; s.waiting == 1 && s.place != nil {
		s.place.Yield()
	}
}

func (s *sharedPlace) Resume(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting--; s.waiting == 0 && s.place != nil {
		return s.place.Resume(ctx)
	}
	return nil
}
