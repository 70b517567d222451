// Package cache keeps in memory the parts of stored objects that the server needs often.
//
// A [Table] holds one small struct for each object of a resource. Its [Projection] says how to make that struct
// from a stored record, and which objects to leave out. An [Index] finds the structs by something other than their key.
//
//	pods := cache.NewTable(c, cache.Projection[podInfo]{Selection: allPods, Project: newPodInfo})
//	podsByNode := cache.ByNode(pods, func(p *podInfo) string { return p.node })
//	onNode, err := podsByNode.Get(ctx, "node-1")
//
// # Freshness
//
// A read sees every write that this server acknowledged before the read began, so a controller always finds its own writes.
// It sees the writes of other servers once the store has heard of them: see [sqlstore.Store.Sync].
// The Peek methods are the exception. They never wait, and may be behind.
//
// A damaged object is left out, unless the projection has a stand-in for it. So an object that is missing from a table
// may still exist. Confirm with the store before you delete anything because of it.
//
// # Cost
//
// A table is empty, and reads nothing, until its first read. The tables of one resource share one read of the log,
// and one decoding of each change.
//
// # Concurrency
//
// Everything here is safe for concurrent use. The values are shared among all readers, and must not be changed.
package cache

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/coracle/coracle/sqlstore"
)

// Cache feeds tables from a store's log.
type Cache struct {
	store  *sqlstore.Store
	logger *slog.Logger
	// behind has the feeds with unread changes.
	behind *workqueue.Typed[*feed]

	mu    sync.Mutex
	feeds map[string]*feed // by resource
}

// New returns a cache without tables.
func New(store *sqlstore.Store, logger *slog.Logger) *Cache {
	return &Cache{store: store, logger: logger, behind: workqueue.NewTyped[*feed](), feeds: map[string]*feed{}}
}

func (c *Cache) feedOf(resource string) *feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.feeds[resource] == nil {
		c.feeds[resource] = &feed{cache: c, resource: resource, lock: make(chan struct{}, 1)}
	}
	return c.feeds[resource]
}

// Run applies changes as they are committed, until ctx ends. Without it, subscribers hear of a change only at the next read.
func (c *Cache) Run(ctx context.Context) error {
	context.AfterFunc(ctx, c.behind.ShutDown)
	var running sync.WaitGroup
	defer running.Wait()
	for {
		f, isShutDown := c.behind.Get()
		if isShutDown {
			return nil
		}
		running.Go(func() {
			defer c.behind.Done(f)
			c.catchUpWithRetries(ctx, f)
		})
	}
}

func (c *Cache) catchUpWithRetries(ctx context.Context, f *feed) {
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: time.Second}
	for {
		err := f.withLock(ctx, f.catchUp)
		if err == nil || ctx.Err() != nil {
			return
		}
		if !sqlstore.IsTransient(err) {
			c.logger.Error("updating the cache failed; it will be tried again", "resource", f.resource, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}
