package resources

import (
	"context"
	"fmt"

	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/resources/internal/writelock"
)

// ErrWebhook is in the error for a write of the server's own that a webhook has kept from going through.
// It is no Status, since whatever code the webhook chose, the write is worth trying again.
var ErrWebhook = webhook.ErrBlocked

// Yielder is something that the caller of a write holds and others need, such as a slot among the requests in flight.
// The write calls Yield before each wait for a webhook, and Resume afterwards.
type Yielder = writelock.Yielder

type (
	yielderKey       struct{}
	noWebhookWaitKey struct{}
)

// WithYielder gives a Yielder to the requests that have none of their own. It must allow nested and concurrent calls.
func WithYielder(ctx context.Context, yielder Yielder) context.Context {
	return context.WithValue(ctx, yielderKey{}, yielder)
}

func contextYielder(ctx context.Context) Yielder {
	yielder, _ := ctx.Value(yielderKey{}).(Yielder)
	return yielder
}

func (req *Request) yielder(ctx context.Context) Yielder {
	if req.Yielder != nil {
		return req.Yielder
	}
	return contextYielder(ctx)
}

// WithoutWebhookWait has a write that would call a webhook fail at once, with ErrWebhook.
func WithoutWebhookWait(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWebhookWaitKey{}, true)
}

func checkMayWait(ctx context.Context) error {
	if ctx.Value(noWebhookWaitKey{}) != nil {
		return fmt.Errorf("%w, which cannot be waited for now", ErrWebhook)
	}
	return nil
}
