package reconcile

import (
	"context"

	"github.com/coracle/coracle/resources/cache"
)

// Queue is a controller as its sources see it.
type Queue[K comparable] interface {
	Add(key K)
	AddWait(ctx context.Context, key K) error
}

// Source tells a controller which keys are due. It is started again for each term as leader. Either field may be nil.
type Source[K comparable] struct {
	// Subscribe is called before the first reconcile, and stop after the last.
	Subscribe func(Queue[K]) (stop func())
	// Run runs beside the reconciles, and again after an error.
	Run func(context.Context, Queue[K]) error
}

// For makes each object in a table due at the start, and whenever its value changes or it goes.
func For[T any](table *cache.Table[T]) Source[Key] {
	return Watch(table, func(change cache.Change[T]) []Key { return []Key{change.Key} })
}

// Watch makes the keys that a change maps to due. At the start, each object in the table counts as new.
// keysOf may read other tables only through their Peek methods.
func Watch[K comparable, T any](table *cache.Table[T], keysOf func(cache.Change[T]) []K) Source[K] {
	source := WatchLazily(table, keysOf)
	source.Run = func(ctx context.Context, queue Queue[K]) error {
		items, err := table.List(ctx)
		for _, item := range items {
			for _, key := range keysOf(cache.Change[T]{Key: item.Key, New: item.Value}) {
				queue.Add(key)
			}
		}
		return err
	}
	return source
}

// WatchLazily is Watch for a table that only some reconciles need. It costs nothing until one of them has read the table.
func WatchLazily[K comparable, T any](table *cache.Table[T], keysOf func(cache.Change[T]) []K) Source[K] {
	return Source[K]{Subscribe: func(queue Queue[K]) func() {
		return table.Subscribe(func(changes []cache.Change[T]) {
			for _, change := range changes {
				for _, key := range keysOf(change) {
					queue.Add(key)
				}
			}
		})
	}}
}

// WatchAll makes the one key due at the start, even if the table is empty, and after every change to the table.
func WatchAll[T any](table *cache.Table[T]) Source[Singleton] {
	source := WatchAllLazily(table)
	source.Run = func(ctx context.Context, queue Queue[Singleton]) error {
		if err := table.Refresh(ctx); err != nil {
			return err
		}
		queue.Add(Singleton{})
		return nil
	}
	return source
}

// WatchAllLazily makes the one key due after every change to a table. It costs nothing until something has read the table.
func WatchAllLazily[T any](table *cache.Table[T]) Source[Singleton] {
	return Source[Singleton]{Subscribe: func(queue Queue[Singleton]) func() {
		return table.Subscribe(func([]cache.Change[T]) { queue.Add(Singleton{}) })
	}}
}

// AtStart makes a key due at the start.
func AtStart[K comparable](key K) Source[K] {
	return Source[K]{Run: func(ctx context.Context, queue Queue[K]) error { return queue.AddWait(ctx, key) }}
}
