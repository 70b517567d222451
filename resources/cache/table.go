package cache

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// Key names an object within its resource.
type Key = types.NamespacedName

// Item is what a table holds for one object.
type Item[T any] struct {
	Key
	Value *T
}

// Change is one value that has come, changed or gone. Old is nil for one that has come, and New for one that has gone.
type Change[T any] struct {
	Key
	Old, New *T
}

// Table holds a projection of the objects of one resource.
type Table[T any] struct {
	feed       *feed
	projection Projection[T]
	// follower is the feed's while the table is loaded, and otherwise nil.
	follower atomic.Pointer[sqlstore.Follower]
	// loadedAt is the revision of the last list. The feed's lock guards it.
	loadedAt int64

	mu          sync.RWMutex
	items       map[Key]*Item[T] // nil while the table is not loaded
	indexes     []tableIndex[T]
	subscribers []*subscriber[T]
}

type subscriber[T any] struct{ handle func([]Change[T]) }

// NewTable returns a table that is loaded by its first read.
func NewTable[T any](c *Cache, projection Projection[T]) *Table[T] {
	return &Table[T]{feed: c.feedOf(projection.Selection.Resource), projection: projection}
}

// Refresh loads the table or brings it up to date. Every read does this itself.
// When it returns, the subscribers have handled every change that was acknowledged before the call.
func (t *Table[T]) Refresh(ctx context.Context) error {
	if follower := t.follower.Load(); follower != nil && !follower.IsBehind() {
		return nil
	}
	return t.feed.withLock(ctx, t.refreshLocked)
}

func (t *Table[T]) refreshLocked(ctx context.Context) error {
	if t.follower.Load() == nil {
		if err := t.feed.add(ctx, t); err != nil {
			return err
		}
		t.follower.Store(t.feed.follower)
	}
	return t.feed.catchUp(ctx)
}

// readLock returns with the table up to date and locked for reading, unless it fails.
func (t *Table[T]) readLock(ctx context.Context) error {
	for {
		if err := t.Refresh(ctx); err != nil {
			return err
		}
		t.mu.RLock()
		if t.items != nil {
			return nil
		}
		t.mu.RUnlock() // it was unloaded meanwhile
	}
}

// Get returns the value for a key, or nil.
func (t *Table[T]) Get(ctx context.Context, key Key) (*T, error) {
	if err := t.readLock(ctx); err != nil {
		return nil, err
	}
	defer t.mu.RUnlock()
	return t.valueOf(key), nil
}

// Peek is Get without loading or waiting.
func (t *Table[T]) Peek(key Key) *T {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.valueOf(key)
}

func (t *Table[T]) valueOf(key Key) *T {
	if item := t.items[key]; item != nil {
		return item.Value
	}
	return nil
}

// List returns every item, in no order.
func (t *Table[T]) List(ctx context.Context) ([]Item[T], error) {
	if err := t.readLock(ctx); err != nil {
		return nil, err
	}
	defer t.mu.RUnlock()
	return t.copyItems(), nil
}

// PeekList is List without loading or waiting.
func (t *Table[T]) PeekList() []Item[T] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.copyItems()
}

// PeekLen counts the items without loading or waiting.
func (t *Table[T]) PeekLen() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.items)
}

func (t *Table[T]) copyItems() []Item[T] {
	items := make([]Item[T], 0, len(t.items))
	for _, item := range t.items {
		items = append(items, *item)
	}
	return items
}

// Subscribe has handle called with the changes to the table, until stop is called. It does not load the table.
// A load calls handle with what it has changed, even if that is nothing. Changes that follow closely may come as one,
// but an object that is created and at once deleted comes as two, in that order.
//
// The calls for one resource come one at a time, after the table has changed and before any waiting read returns.
// So handle must be quick, and may read tables only through their Peek methods.
//
// The table is unloaded when its last subscriber stops.
func (t *Table[T]) Subscribe(handle func([]Change[T])) (stop func()) {
	s := &subscriber[T]{handle}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscribers = append(slices.Clip(t.subscribers), s)
	return func() {
		t.unloadIf(func() bool {
			t.subscribers = slices.DeleteFunc(slices.Clone(t.subscribers), func(other *subscriber[T]) bool { return other == s })
			return len(t.subscribers) == 0
		})
	}
}

// Unload frees the table's content. Its subscribers hear nothing more until the next read has loaded it again.
// A subscriber may call it only for a table of another resource.
func (t *Table[T]) Unload() { t.unloadIf(func() bool { return true }) }

// unloadIf calls isUnneeded with the table locked.
func (t *Table[T]) unloadIf(isUnneeded func() bool) {
	t.feed.lock <- struct{}{}
	defer func() { <-t.feed.lock }()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !isUnneeded() {
		return
	}
	t.follower.Store(nil)
	t.feed.remove(t)
	t.items = nil
	for _, index := range t.indexes {
		index.clear()
	}
}
