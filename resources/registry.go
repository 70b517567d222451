package resources

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/resources/internal/admission"
	"github.com/coracle/coracle/resources/internal/definitions"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/resources/internal/writelock"
	"github.com/coracle/coracle/sqlstore"
)

// Registry reads and writes objects.
type Registry struct {
	store       *sqlstore.Store
	catalog     *Catalog
	cache       *cache.Cache
	logger      *slog.Logger
	now         func() time.Time
	definitions *definitions.Tracker
	admission   *admission.Chain
	caller      *webhook.Caller

	contendedKeys writelock.KeyLocks
	largeObjects  *writelock.Budget
}

// Options are what a Registry is made from. Store and Catalog are required.
type Options struct {
	Store   *sqlstore.Store
	Catalog *Catalog
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Now is the clock for every timestamp that is stored. The default is time.Now.
	Now func() time.Time
	// Dial opens connections to webhooks. The default is that of a net.Dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// ReviewAccess fills in the status of a review, for the match conditions of webhooks. Without it, those that use it fail.
	ReviewAccess func(context.Context, *authorizationv1.SubjectAccessReview) error

	// These bound memory. Zero sets no limit.
	//
	// SchemaBytes bounds the compiled schemas of custom resources.
	SchemaBytes int
	// WebhookWaitBytes bounds the requests that wait for admission webhooks.
	WebhookWaitBytes int
	// LargeObjectBytes bounds the large objects that are being changed. A definition with a conversion webhook gets as much again.
	LargeObjectBytes int
}

// NewRegistry returns a registry over a store.
func NewRegistry(options Options) *Registry {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	r := &Registry{
		store:        options.Store,
		catalog:      options.Catalog,
		logger:       cmp.Or(options.Logger, slog.Default()),
		now:          options.Now,
		largeObjects: writelock.NewBudget(options.LargeObjectBytes),
	}
	r.cache = cache.New(r.store, r.logger)
	resolve := func(ctx context.Context, service *webhook.Service) ([]string, error) {
		return webhook.ResolveService(r.clientFor(ctx, new(Request)), service)
	}
	r.caller = webhook.NewCaller(options.Dial, options.WebhookWaitBytes, resolve)
	r.definitions = definitions.NewTracker(definitions.Options{
		Store:    r.store,
		Cache:    r.cache,
		Caller:   r.caller,
		Read:     r.readDefinition,
		MayServe: r.catalog.mayServeCustom,
		Publish:  r.catalog.setCustom,

		SchemaBytes:      options.SchemaBytes,
		LargeObjectBytes: options.LargeObjectBytes,
	})
	r.admission = r.newAdmissionChain(options.ReviewAccess)
	return r
}

// Close ends the connections to webhooks.
func (r *Registry) Close() error {
	r.caller.Close()
	return nil
}

// Catalog returns the resources that the registry reads and writes.
func (r *Registry) Catalog() *Catalog { return r.catalog }

// Get returns the record of an object's current version.
func (r *Registry) Get(ctx context.Context, req *Request) (sqlstore.Record, error) {
	record, err := r.store.Get(ctx, req.key())
	if errors.Is(err, sqlstore.ErrNotFound) {
		err = req.notFound()
	}
	return record, err
}

// Read returns the current version of an object, decoded.
func (r *Registry) Read(ctx context.Context, req *Request) (Object, error) {
	record, err := r.Get(ctx, req)
	if err != nil {
		return nil, err
	}
	return req.Resource.Decode(&record)
}

// Each visits the selected objects as of one revision, with no more than a page of them in memory.
// It leaves out those that are damaged.
func (r *Registry) Each(ctx context.Context, resource *Resource, selection sqlstore.Selection, visit func(Object) error) error {
	_, err := r.each(ctx, resource, selection, visit)
	return err
}

// each also returns the first object that it has left out.
func (r *Registry) each(
	ctx context.Context, resource *Resource, selection sqlstore.Selection, visit func(Object) error,
) (damaged *sqlstore.DamagedError, _ error) {
	_, err := r.store.EachPage(ctx, sqlstore.ListQuery{Selection: selection, MaxBytes: 128 << 10}, func(page *sqlstore.Page) error {
		if damaged == nil && len(page.Damaged) > 0 {
			damaged = &sqlstore.DamagedError{Record: page.Damaged[0]}
		}
		for i := range page.Records {
			obj, err := resource.Decode(&page.Records[i])
			if err != nil {
				return err
			}
			if err := visit(obj); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return damaged, nil
}
