package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// newWriter returns a controller with the retry policy that those of Nodes and Endpoints share.
func newWriter[K comparable](rt *reconcile.Runtime, options reconcile.Options[K]) *reconcile.Controller[K] {
	options.OnEveryServer = true
	// The limit is low so that a board's report is written soon after a webhook has relented.
	options.InitialBackoff, options.MaxBackoff = time.Second, 15*time.Second
	options.OutagePause = time.Second
	options.LogFailure = func(err error, _ K, failures int) {
		switch {
		case failures > 1 || sqlstore.IsTransient(err):
		case errors.Is(err, resources.ErrWebhook):
			rt.Logger.Warn("what an agent reports was not written; it will be tried again", "error", err)
		default:
			rt.Logger.Error("writing what an agent reports failed; it will be tried again", "error", err)
		}
	}
	return reconcile.New(rt, options)
}

// revisionTable returns a table that notifies its subscribers of every write to a resource.
func revisionTable[O resources.Object](registry *resources.Registry) *cache.Table[int64] {
	return cache.NewTable(registry.Cache(), cache.Revisions(resources.NewClient[O](registry).All("")))
}

// lazyTables are the tables that a controller watches only while it has work, since following a resource costs at each write.
type lazyTables struct {
	// mu keeps an unload from overtaking the load of a reconcile that has just brought new work.
	mu     sync.RWMutex
	tables []*cache.Table[int64]
}

// load comes before a reconcile reads the store, so that it misses no later change.
func (l *lazyTables) load(ctx context.Context) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, table := range l.tables {
		if err := table.Refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l *lazyTables) unloadIf(isIdle func() bool) {
	if !isIdle() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if isIdle() {
		for _, table := range l.tables {
			table.Unload()
		}
	}
}
