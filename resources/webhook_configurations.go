package resources

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// configuredHooks has the webhooks of every configuration that has been acknowledged.
type configuredHooks struct {
	tables []*cache.Table[hookSet] // the mutating configurations, then the validating ones
	// current is all tables' values as one. mu keeps two tables from rebuilding it at once.
	current atomic.Pointer[hookSet]
	mu      sync.Mutex
}

// hookSet has webhooks in the order of calling: by the name of their configuration, and then as they are listed.
type hookSet struct {
	hooks []*webhook.Hook
	// damaged are the configurations that cannot be read.
	damaged []*sqlstore.Record
}

func newConfiguredHooks(c *cache.Cache, catalog *Catalog) *configuredHooks {
	hooks := new(configuredHooks)
	hooks.current.Store(new(hookSet))
	for _, plural := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		// A kind that is switched off does not count, since nobody could delete a broken one.
		if resource := catalog.Stored(plural + "." + configurationGroup); catalog.Serves(resource) {
			table := cache.NewTable(c, hookProjection(resource))
			table.Subscribe(func([]cache.Change[hookSet]) { hooks.rebuild() })
			hooks.tables = append(hooks.tables, table)
		}
	}
	return hooks
}

func hookProjection(resource *Resource) cache.Projection[hookSet] {
	return cache.Projection[hookSet]{
		Selection: resource.All(""),
		Project: func(record *cache.Record) (*hookSet, error) {
			configuration, err := resource.Decode(&record.Record)
			if err != nil {
				return nil, err
			}
			hooks, err := webhook.HooksOf(configuration)
			return &hookSet{hooks: hooks}, err
		},
		Damaged: func(record *sqlstore.Record) *hookSet { return &hookSet{damaged: []*sqlstore.Record{new(*record)}} },
	}
}

func (c *configuredHooks) rebuild() {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := new(hookSet)
	for _, table := range c.tables {
		configurations := table.PeekList()
		slices.SortFunc(configurations, func(a, b cache.Item[hookSet]) int { return cmp.Compare(a.Name, b.Name) })
		for _, configuration := range configurations {
			all.hooks = append(all.hooks, configuration.Value.hooks...)
			all.damaged = append(all.damaged, configuration.Value.damaged...)
		}
	}
	c.current.Store(all)
}

func (c *configuredHooks) get(ctx context.Context) (*hookSet, error) {
	for _, table := range c.tables {
		if err := table.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	return c.current.Load(), nil
}
