package sqlstore

import (
	"context"
	"slices"
	"strings"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// The resources in Options.InMemory live in a second Store, on a SQLite database in memory. At each start its revisions begin
// above all that either store has given out. So it reserves them on the disk before it uses them.

// revisionBlock is how many revisions one write to the disk reserves.
const revisionBlock = 1 << 20

// For returns the store that holds a resource: this one, or the one in memory.
// The two count revisions apart. A method that is given a resource or a key finds the right one by itself.
func (s *Store) For(resource string) *Store {
	if s.memory != nil && slices.Contains(s.options.InMemory, resource) {
		return s.memory
	}
	return s
}

// Destinations returns this store, and then the one in memory if there is one.
func (s *Store) Destinations() []*Store {
	if s.memory == nil {
		return []*Store{s}
	}
	return []*Store{s, s.memory}
}

// Hidden is what the disk still has of the resources that are now kept in memory. No other read sees those objects,
// but they come back in a run that keeps their resource on the disk again.
type Hidden struct{ store *Store }

// Hidden returns the store's hidden objects.
func (s *Store) Hidden() Hidden { return Hidden{s} }

// Get fails with ErrNotFound if there is no such object, or if its resource is not in memory.
func (h Hidden) Get(ctx context.Context, key Key) (Record, error) {
	if h.store.For(key.Resource) == h.store {
		return Record{}, ErrNotFound
	}
	return h.store.get(ctx, key)
}

// DeleteNamespace deletes the hidden objects in a namespace, which could otherwise come back without it.
func (h Hidden) DeleteNamespace(ctx context.Context, namespace string) error {
	for _, resource := range h.store.options.InMemory {
		if err := h.deleteAll(ctx, Selection{Resource: resource, Namespace: namespace}); err != nil {
			return err
		}
	}
	return nil
}

func (h Hidden) deleteAll(ctx context.Context, selection Selection) error {
	query := ListQuery{Selection: selection, OmitBodies: true}
	for {
		page, err := h.store.list(ctx, query)
		if err != nil {
			return err
		}
		for _, r := range page.Records {
			if _, err := h.store.commit(ctx, Write{Operation: Delete, Record: r}); err != nil {
				return err
			}
		}
		if page.Next == "" {
			return nil
		}
		query.From = page.Next
	}
}

// reserveMemoryRevisions runs at each start, and returns the revision that the store in memory starts from. Wherever a resource
// was in the last run, its revisions go on from above all that it had there, and none of those can be watched from.
func (s *Store) reserveMemoryRevisions(db backend.Conn) (start int64, err error) {
	reserved, wereInMemory, err := tables.ReadInMemory(db)
	if err != nil || wereInMemory == "" && len(s.options.InMemory) == 0 {
		return 0, err
	}
	history, err := tables.ReadHistory(db)
	if err != nil {
		return 0, err
	}
	start = max(history.Head, reserved) + 1
	returnsToDisk := func(resource string) bool { return !slices.Contains(s.options.InMemory, resource) }
	if slices.ContainsFunc(strings.Fields(wereInMemory), returnsToDisk) {
		if err := tables.SkipTo(db, start); err != nil {
			return 0, err
		}
		start++
	}
	if len(s.options.InMemory) > 0 {
		reserved = start + revisionBlock
	}
	return start, db.Exec(`UPDATE state SET in_memory = ?, reserved = ?`, record.NameList(s.options.InMemory), reserved)
}

func (s *Store) openMemoryStore(ctx context.Context, start int64) (*Store, error) {
	m := newStore(Options{
		HistoryAge: s.options.HistoryAge, HistoryBytes: s.options.HistoryBytes, MaxBytes: s.options.InMemoryBytes, Logger: s.options.Logger,
	})
	m.parent = s
	m.reservedThrough = start + revisionBlock
	if err := m.openFileOrMemory(ctx, func(db backend.Conn) error { return tables.SkipTo(db, start) }); err != nil {
		return nil, err
	}
	m.selectors = s.selectors // so that one limit holds for both stores, whose resources differ
	m.state.Clock.StartWith(&s.state.Clock)
	return m, nil
}

// extendReservation makes sure that the store in memory may give out some more revisions. In any other store it does nothing.
func (s *Store) extendReservation(ctx context.Context, count int) error {
	if s.parent == nil {
		return nil
	}
	head, _ := s.state.Newest()
	needed := head + int64(count)
	if needed <= s.reservedThrough {
		return nil
	}
	err := s.parent.transact(ctx, func(db backend.Conn) error { return db.Exec(`UPDATE state SET reserved = ?`, needed+revisionBlock) })
	if err != nil {
		return err
	}
	s.reservedThrough = needed + revisionBlock
	return nil
}
