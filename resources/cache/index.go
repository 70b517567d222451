package cache

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Index finds a table's items by keys of type K. Adding or removing an item costs the same however many share its keys.
type Index[K comparable, T any] struct {
	table  *Table[T]
	keysOf func(Item[T]) []K
	// items is guarded by the table's lock.
	items map[K]sets.Set[*Item[T]]
}

// tableIndex is an Index with keys of any type.
type tableIndex[T any] interface {
	// update takes an item with its new value, and the old value. Either may be nil.
	update(item *Item[T], old *T)
	clear()
}

// NewIndex adds an index to a table. keysOf must always return the same keys for the same item.
func NewIndex[K comparable, T any](table *Table[T], keysOf func(Item[T]) []K) *Index[K, T] {
	index := &Index[K, T]{table: table, keysOf: keysOf}
	index.clear()
	table.mu.Lock()
	defer table.mu.Unlock()
	for _, item := range table.items {
		index.update(item, nil)
	}
	table.indexes = append(table.indexes, index)
	return index
}

// ByNamespace indexes a table by the namespace of each object.
func ByNamespace[T any](table *Table[T]) *Index[string, T] {
	return NewIndex(table, func(item Item[T]) []string { return []string{item.Namespace} })
}

// ByNode indexes a table by the node that each object is on. Those on none are under "".
func ByNode[T any](table *Table[T], nodeOf func(*T) string) *Index[string, T] {
	return NewIndex(table, func(item Item[T]) []string { return []string{nodeOf(item.Value)} })
}

// Owner is an owner as its dependents in one namespace refer to it. A reference from another namespace does not count.
type Owner struct {
	Namespace string
	UID       types.UID
}

// ByOwner indexes a table by the controlling owner of each object. The orphans of a namespace are under the empty UID.
func ByOwner[T any](table *Table[T], ownerOf func(*T) types.UID) *Index[Owner, T] {
	return NewIndex(table, func(item Item[T]) []Owner { return []Owner{{item.Namespace, ownerOf(item.Value)}} })
}

// Get returns the items under a key, in no order.
func (x *Index[K, T]) Get(ctx context.Context, key K) ([]Item[T], error) {
	if err := x.table.readLock(ctx); err != nil {
		return nil, err
	}
	defer x.table.mu.RUnlock()
	return x.copyItems(key), nil
}

// Peek is Get without loading or waiting.
func (x *Index[K, T]) Peek(key K) []Item[T] {
	x.table.mu.RLock()
	defer x.table.mu.RUnlock()
	return x.copyItems(key)
}

func (x *Index[K, T]) copyItems(key K) []Item[T] {
	items := make([]Item[T], 0, len(x.items[key]))
	for item := range x.items[key] {
		items = append(items, *item)
	}
	return items
}

func (x *Index[K, T]) clear() { x.items = map[K]sets.Set[*Item[T]]{} }

func (x *Index[K, T]) update(item *Item[T], old *T) {
	var oldKeys, keys []K
	if old != nil {
		oldKeys = x.keysOf(Item[T]{item.Key, old})
	}
	if item.Value != nil {
		keys = x.keysOf(*item)
	}
	if slices.Equal(oldKeys, keys) {
		return
	}
	for _, key := range oldKeys {
		delete(x.items[key], item)
		if len(x.items[key]) == 0 {
			delete(x.items, key)
		}
	}
	for _, key := range keys {
		if x.items[key] == nil {
			x.items[key] = sets.New[*Item[T]]()
		}
		x.items[key].Insert(item)
	}
}
