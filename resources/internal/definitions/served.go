package definitions

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/resources/internal/writelock"
	"github.com/coracle/coracle/sqlstore"
)

// Served is one generation of a definition, while it is served.
type Served struct {
	*custom.Definition
	// Budget is set if the definition has a conversion webhook. Its large objects then have a budget of their own,
	// because a write holds its share while it waits for that webhook.
	Budget *writelock.Budget

	tracker *Tracker
	// latest is the definition's newest summary, which can change within a generation.
	latest      atomic.Pointer[summary]
	lifetime    context.Context
	endLifetime context.CancelFunc
	// indexed is closed once all objects can be selected by the present fields.
	indexed     chan struct{}
	markIndexed sync.Once
}

func (t *Tracker) newServed(s *summary) *Served {
	dependencies := custom.Dependencies{Cache: &t.schemas, Read: t.options.Read, Call: t.callConverter}
	served := &Served{
		Definition: custom.NewDefinition(s.CustomResourceDefinition, s.revision, dependencies),
		tracker:    t,
		indexed:    make(chan struct{}),
	}
	served.lifetime, served.endLifetime = context.WithCancel(context.Background())
	if served.ConvertsByWebhook() {
		served.Budget = writelock.NewBudget(t.options.LargeObjectBytes)
	}
	return served
}

func (t *Tracker) callConverter(to webhook.Endpoint, timeout time.Duration, request, response any) error {
	return t.options.Caller.Post(t.converting, to, timeout, request, response)
}

// Lifetime ends when the definition has changed or gone.
func (s *Served) Lifetime() context.Context { return s.lifetime }

// IsTerminating reports whether the definition is being deleted.
func (s *Served) IsTerminating() bool { return s.latest.Load().DeletionTimestamp != nil }

// Check returns the error that Commit would, for a dry run.
func (s *Served) Check(write *sqlstore.Write) error { return s.check(s.latest.Load(), write) }

func (s *Served) check(latest *summary, write *sqlstore.Write) error {
	if s.lifetime.Err() != nil {
		return s.Changed(write.Record.Name)
	}
	if write.Operation == sqlstore.Create && latest.DeletionTimestamp != nil {
		resource := schema.GroupResource{Group: latest.Spec.Group, Resource: latest.Spec.Names.Plural}
		return apierrors.NewForbidden(resource, write.Record.Name, errors.New("the definition is being deleted, and takes no new objects"))
	}
	return nil
}

// Commit creates or updates an object. The commit names the definition's revision. So no object is stored under
// rules that have been replaced, and no new one once the definition is being deleted.
func (s *Served) Commit(ctx context.Context, write sqlstore.Write) (revision int64, err error) {
	for {
		latest := s.latest.Load()
		if err := s.check(latest, &write); err != nil {
			return 0, err
		}
		write.Definition = sqlstore.Guard{Key: sqlstore.Key{Resource: Resource, Name: latest.Name}, Revision: latest.revision}
		revision, err := s.tracker.options.Store.Commit(ctx, write)
		if !errors.Is(err, sqlstore.ErrRedefined) {
			return revision, err
		}
		if err := s.tracker.Refresh(ctx); err != nil {
			return 0, err
		}
	}
}

// IsIndexed reports whether MarkIndexed has been called.
func (s *Served) IsIndexed() bool {
	select {
	case <-s.indexed:
		return true
	default:
		return false
	}
}

// MarkIndexed records that every object is stored with the definition's present selectable fields.
func (s *Served) MarkIndexed() { s.markIndexed.Do(func() { close(s.indexed) }) }

// AwaitIndexed waits a few seconds for MarkIndexed, and then tells the client to try again.
func (s *Served) AwaitIndexed(ctx context.Context) error {
	select {
	case <-s.indexed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.lifetime.Done():
	case <-time.After(5 * time.Second):
	}
	return apierrors.NewTooManyRequests("the definition has changed, and its objects cannot be selected by their fields yet", 1)
}
