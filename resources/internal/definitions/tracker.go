// Package definitions follows the CustomResourceDefinitions, and says which of them are to be served.
//
// A definition's summary, which is all of it but the schemas, is stored among its fields. A [Tracker] reads only those,
// so a start reads no definition's body. Package custom reads the schemas when a request needs them.
//
// Everything here is safe for concurrent use.
package definitions

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// Resource is the stored name of the CustomResourceDefinitions.
const Resource = "customresourcedefinitions.apiextensions.k8s.io"

// maxEstablishWait is how long a request waits for the controller to accept or refuse a new definition, before it gets 404.
const maxEstablishWait = 2 * time.Second

// Options are what a Tracker needs.
type Options struct {
	Store  *sqlstore.Store
	Cache  *cache.Cache
	Caller *webhook.Caller
	// Read returns a whole definition, or nil if there is none.
	Read func(ctx context.Context, name string) (*apiextensionsv1.CustomResourceDefinition, error)
	// MayServe reports whether a definition of some name may be served.
	MayServe func(name string) bool
	// Publish is given all definitions that are to be served, whenever that set changes. The calls come one at a time.
	Publish func([]*Served)
	// SchemaBytes bounds the compiled schemas, and LargeObjectBytes each Served.Budget. Zero sets no limit.
	SchemaBytes, LargeObjectBytes int
}

// Tracker keeps the served definitions in step with the store.
type Tracker struct {
	options Options
	table   *cache.Table[summary]
	schemas custom.Cache
	view    atomic.Pointer[view]
	// served has the established definitions by name. Only the table's subscriber uses it.
	served map[string]*Served

	// converting is the context of the calls to conversion webhooks.
	converting     context.Context
	stopConverting context.CancelFunc
}

type summary struct {
	*apiextensionsv1.CustomResourceDefinition
	revision int64
}

// view is the definitions at one time.
type view struct {
	all []*apiextensionsv1.CustomResourceDefinition // by name
	// pendingUntil is set while some have no condition yet. It is when to stop waiting for the controller.
	pendingUntil time.Time
	replaced     chan struct{}
}

// NewTracker returns a tracker, which reads nothing until its first use.
func NewTracker(options Options) *Tracker {
	t := &Tracker{options: options}
	t.schemas.MaxBytes = options.SchemaBytes
	t.converting, t.stopConverting = context.WithCancel(context.Background())
	t.table = cache.NewTable(options.Cache, cache.Projection[summary]{
		Selection: sqlstore.Selection{Resource: Resource}, OmitBodies: true, Project: summaryOf,
	})
	t.table.Subscribe(func([]cache.Change[summary]) { t.rebuild() })
	return t
}

func summaryOf(record *cache.Record) (*summary, error) {
	s := &summary{revision: record.Revision}
	if err := json.Unmarshal([]byte(record.Fields.Get(custom.SummaryField)), &s.CustomResourceDefinition); err != nil {
		return nil, err
	}
	s.ResourceVersion = strconv.FormatInt(record.Revision, 10)
	return s, nil
}

// Refresh returns once every change that this server has acknowledged is published.
func (t *Tracker) Refresh(ctx context.Context) error { return t.table.Refresh(ctx) }

// List returns the summary of each definition, as of the writes of every server. The result must not be changed.
func (t *Tracker) List(ctx context.Context) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if err := t.options.Store.Sync(ctx); err != nil {
		return nil, err
	}
	if err := t.Refresh(ctx); err != nil {
		return nil, err
	}
	return t.view.Load().all, nil
}

// AwaitEstablished is Refresh, but also waits a short time for the definitions that have just been created.
func (t *Tracker) AwaitEstablished(ctx context.Context) error {
	deadline := time.Now().Add(maxEstablishWait)
	for {
		if err := t.Refresh(ctx); err != nil {
			return err
		}
		current := t.view.Load()
		left := min(time.Until(current.pendingUntil), time.Until(deadline))
		if left <= 0 {
			return nil
		}
		select {
		case <-current.replaced:
		case <-time.After(left):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// StopConverting ends the calls to conversion webhooks, for good.
func (t *Tracker) StopConverting() { t.stopConverting() }

// rebuild keeps the Served of a definition whose spec and names are the same, so that the watches on its objects go on.
func (t *Tracker) rebuild() {
	next := &view{replaced: make(chan struct{})}
	before := t.served
	t.served = map[string]*Served{}
	items := t.table.PeekList()
	slices.SortFunc(items, func(a, b cache.Item[summary]) int { return cmp.Compare(a.Name, b.Name) })
	for _, item := range items {
		definition := item.Value.CustomResourceDefinition
		next.all = append(next.all, definition)
		if len(definition.Status.Conditions) == 0 {
			next.pendingUntil = time.Now().Add(maxEstablishWait)
		}
		if !apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) || !t.options.MayServe(item.Name) {
			continue
		}
		served := before[item.Name]
		if served == nil || !isSameGeneration(served.Summary, definition) {
			served = t.newServed(item.Value)
		}
		served.latest.Store(item.Value)
		t.served[item.Name] = served
	}

	if !maps.Equal(before, t.served) {
		t.options.Publish(slices.Collect(maps.Values(t.served)))
	}
	for name, served := range before {
		if t.served[name] != served {
			served.endLifetime()
			t.schemas.Forget(served.Definition)
		}
	}
	if old := t.view.Swap(next); old != nil {
		close(old.replaced)
	}
}

func isSameGeneration(a, b *apiextensionsv1.CustomResourceDefinition) bool {
	return a.UID == b.UID && a.Generation == b.Generation && equality.Semantic.DeepEqual(a.Status.AcceptedNames, b.Status.AcceptedNames)
}
