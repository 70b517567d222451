package webhooks

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// configurations has the webhooks of every configuration whose write has been acknowledged.
type configurations struct {
	tables []*cache.Table[hookSet] // the mutating configurations, then the validating ones
	// merged is all tables' values as one. mu keeps two tables from rebuilding it at once.
	merged atomic.Pointer[hookSet]
	mu     sync.Mutex
}

// hookSet has webhooks in the order of calling: by the name of their configuration, and then as they are listed.
type hookSet struct {
	hooks []*webhook.Hook
	// damaged are the configurations that cannot be read.
	damaged []*sqlstore.Record
}

func newConfigurations(options Options) *configurations {
	c := new(configurations)
	c.merged.Store(new(hookSet))
	for _, plural := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		resource := plural + "." + registrationv1.GroupName
		// A kind that is switched off does not count, since nobody could delete a broken configuration of it.
		if kind := options.Served(resource); kind != nil {
			table := cache.NewTable(options.Cache, hookProjection(resource, kind))
			table.Subscribe(func([]cache.Change[hookSet]) { c.rebuild() })
			c.tables = append(c.tables, table)
		}
	}
	return c
}

func hookProjection(resource string, kind *representation.Representation) cache.Projection[hookSet] {
	return cache.Projection[hookSet]{
		Selection: sqlstore.Selection{Resource: resource},
		Project: func(record *cache.Record) (*hookSet, error) {
			configuration, err := kind.Decode(&record.Record)
			if err != nil {
				return nil, err
			}
			hooks, err := webhook.HooksOf(configuration)
			return &hookSet{hooks: hooks}, err
		},
		Damaged: func(record *sqlstore.Record) *hookSet { return &hookSet{damaged: []*sqlstore.Record{new(*record)}} },
	}
}

func (c *configurations) rebuild() {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := new(hookSet)
	for _, table := range c.tables {
		items := table.PeekList()
		slices.SortFunc(items, func(a, b cache.Item[hookSet]) int { return cmp.Compare(a.Name, b.Name) })
		for _, item := range items {
			all.hooks = append(all.hooks, item.Value.hooks...)
			all.damaged = append(all.damaged, item.Value.damaged...)
		}
	}
	c.merged.Store(all)
}

func (c *configurations) current(ctx context.Context) (*hookSet, error) {
	for _, table := range c.tables {
		if err := table.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	return c.merged.Load(), nil
}
