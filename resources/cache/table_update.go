package cache

import (
	"context"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/coracle/coracle/sqlstore"
)

// loadPageBytes bounds the records that a load has in memory at a time.
const loadPageBytes = 256 << 10

func keyOf(record *sqlstore.Record) Key { return Key{Namespace: record.Namespace, Name: record.Name} }

func (t *Table[T]) load(ctx context.Context) (int64, error) {
	listed, revision, err := t.list(ctx)
	for errors.Is(err, sqlstore.ErrCompacted) { // compaction overtook the list
		listed, revision, err = t.list(ctx)
	}
	if err != nil {
		return 0, err
	}
	updates := make([]Item[T], 0, len(listed))
	for _, item := range t.PeekList() {
		if listed[item.Key] == nil {
			updates = append(updates, Item[T]{Key: item.Key})
		}
	}
	for key, value := range listed {
		updates = append(updates, Item[T]{key, value})
	}
	t.loadedAt = revision
	t.notify(t.store(updates))
	return revision, nil
}

func (t *Table[T]) list(ctx context.Context) (map[Key]*T, int64, error) {
	query := sqlstore.ListQuery{Selection: t.projection.Selection, OmitBodies: t.projection.OmitBodies, MaxBytes: loadPageBytes}
	if query.Fields == nil {
		query.Fields = fields.Everything() // only a list with a selector reads the labels and fields
	}
	listed := map[Key]*T{}
	put := func(record *sqlstore.Record, value *T) {
		if value != nil {
			listed[keyOf(record)] = value
		}
	}
	revision, err := t.feed.cache.store.EachPage(ctx, query, func(page *sqlstore.Page) error {
		for _, record := range page.Records {
			put(&record, t.project(&Record{Record: record}))
		}
		for _, record := range page.Damaged {
			value, err := t.standIn(ctx, record)
			if err != nil {
				return err
			}
			put(&record, value)
		}
		return nil
	})
	return listed, revision, err
}

func (t *Table[T]) project(record *Record) *T {
	value, err := t.projection.Project(record)
	if err == nil {
		return value
	}
	t.feed.cache.logger.Error("a stored object cannot be read, and counts as damaged",
		"resource", record.Resource, "namespace", record.Namespace, "name", record.Name, "error", err)
	if t.projection.Damaged == nil {
		return nil
	}
	return t.projection.Damaged(&record.Record)
}

func (t *Table[T]) standIn(ctx context.Context, listed sqlstore.Record) (*T, error) {
	if t.projection.Damaged == nil {
		return nil, nil
	}
	// Only a get finds out which attributes are intact. If the object has been replaced or deleted, the log has that change.
	_, err := t.feed.cache.store.Get(ctx, listed.Key)
	if damaged, ok := errors.AsType[*sqlstore.DamagedError](err); ok {
		listed = damaged.Record
	} else if err != nil && !errors.Is(err, sqlstore.ErrNotFound) {
		return nil, err
	}
	return t.projection.Damaged(&listed), nil
}

func (t *Table[T]) apply(versions []version) {
	var updates []Item[T]
	for i := range versions {
		v := &versions[i]
		if v.Revision <= t.loadedAt || !t.mayHold(&v.Key) {
			continue
		}
		update := Item[T]{Key: keyOf(&v.Record.Record)}
		if !v.isDeleted && t.projection.Selection.Matches(&v.Record.Record) {
			update.Value = t.project(&v.Record)
		}
		updates = append(updates, update)
	}
	if len(updates) == 0 {
		return
	}
	if changes := t.store(updates); len(changes) > 0 {
		t.notify(changes)
	}
}

// mayHold rules out a key by its namespace and name. A resource can have thousands of narrow tables,
// such as one for each namespace that is being emptied, and a change must cost next to nothing in the others.
func (t *Table[T]) mayHold(key *sqlstore.Key) bool {
	selection := &t.projection.Selection
	return selection.AllNamespaces || key.Namespace == selection.Namespace && (selection.Name == "" || key.Name == selection.Name)
}

// store sets the values, and removes the keys whose value is nil. It returns what that has changed.
func (t *Table[T]) store(updates []Item[T]) (changes []Change[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.items == nil {
		t.items = map[Key]*Item[T]{}
	}
	for _, update := range updates {
		item := t.items[update.Key]
		if item == nil {
			item = &Item[T]{Key: update.Key}
		}
		old := item.Value
		if reflect.DeepEqual(old, update.Value) {
			continue
		}
		item.Value = update.Value
		if item.Value == nil {
			delete(t.items, item.Key)
		} else {
			t.items[item.Key] = item
		}
		for _, index := range t.indexes {
			index.update(item, old)
		}
		changes = append(changes, Change[T]{Key: item.Key, Old: old, New: item.Value})
	}
	return changes
}

func (t *Table[T]) notify(changes []Change[T]) {
	t.mu.RLock()
	subscribers := t.subscribers
	t.mu.RUnlock()
	for _, s := range subscribers {
		s.handle(changes)
	}
}
