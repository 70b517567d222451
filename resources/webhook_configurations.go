package resources

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// configuredHooks follows the webhook configurations in the log, and never trails an acknowledged write.
type configuredHooks struct {
	// current is nil while there is something to read. Stores to it are made under mu.
	current atomic.Pointer[hookSet]
	mu      sync.Mutex

	turn  chan struct{} // held while reading the log
	kinds []*configurations
}

// hookSet has the webhooks in the order of calling: by the name of their configuration, and then as they are listed.
type hookSet struct {
	hooks []*webhook.Hook
	// damaged are the configurations that cannot be read.
	damaged []*sqlstore.Record
}

// configurations are those of one kind.
type configurations struct {
	resource *Resource
	follower *sqlstore.Follower
	byName   map[string][]*webhook.Hook
	damaged  map[string]*sqlstore.Record
}

func followHooks(store *sqlstore.Store, catalog *Catalog) *configuredHooks {
	c := &configuredHooks{turn: make(chan struct{}, 1)}
	for _, plural := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		// A kind that is switched off does not count, since nobody could delete a broken one.
		if resource := catalog.Stored(plural + "." + configurationGroup); catalog.Serves(resource) {
			c.kinds = append(c.kinds, &configurations{resource: resource, follower: store.Follow(resource.storedAs, c.outdate)})
		}
	}
	return c
}

func (c *configuredHooks) outdate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.Store(nil)
}

func (c *configuredHooks) get(ctx context.Context) (*hookSet, error) {
	if current := c.current.Load(); current != nil {
		return current, nil
	}
	return c.refresh(ctx)
}

func (c *configuredHooks) refresh(ctx context.Context) (*hookSet, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	set := new(hookSet)
	for _, kind := range c.kinds {
		if err := kind.follower.Refresh(ctx, kind.load, kind.apply); err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(kind.byName)) {
			set.hooks = append(set.hooks, kind.byName[name]...)
		}
		set.damaged = slices.AppendSeq(set.damaged, maps.Values(kind.damaged))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.ContainsFunc(c.kinds, func(kind *configurations) bool { return kind.follower.IsBehind() }) {
		c.current.Store(set)
	}
	return set, nil
}

func (k *configurations) load(ctx context.Context) error {
	k.byName, k.damaged = map[string][]*webhook.Hook{}, map[string]*sqlstore.Record{}
	return k.follower.Load(ctx, k.put, func(record *sqlstore.Record) { k.damaged[record.Name] = record })
}

func (k *configurations) apply(change *sqlstore.Change) error {
	delete(k.damaged, change.New.Name)
	if change.Operation == sqlstore.Delete {
		delete(k.byName, change.New.Name)
		return nil
	}
	return k.put(&change.New)
}

func (k *configurations) put(record *sqlstore.Record) error {
	configuration, err := k.resource.Decode(record)
	if err == nil {
		k.byName[record.Name], err = webhook.HooksOf(configuration)
	}
	return err
}
