package sqlstore

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// revisionBlock is how many revisions one write to the disk reserves for the resources in memory.
const revisionBlock = 1 << 20

// For returns the store that holds a resource: this one, or its second destination in memory.
// The two count revisions apart. Whatever names a resource or a key finds the right one by itself.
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

// Get returns what the disk still has under the key of a resource that is now in memory, or ErrNotFound.
func (v Hidden) Get(ctx context.Context, key Key) (Record, error) {
	s := v.store
	if s.For(key.Resource) == s {
		return Record{}, ErrNotFound
	}
	return s.get(ctx, key)
}

// DeleteNamespace deletes all such objects in a namespace, which could otherwise come back without it.
func (v Hidden) DeleteNamespace(ctx context.Context, namespace string) error {
	s := v.store
	for _, resource := range s.options.InMemory {
		for query := (ListQuery{Selection: Selection{Resource: resource, Namespace: namespace}, OmitBodies: true}); ; {
			page, err := s.list(ctx, query)
			for i := 0; i < len(page.Records) && err == nil; i++ {
				_, err = s.commit(ctx, Write{Operation: Delete, Record: page.Records[i]})
			}
			if err != nil {
				return err
			}
			if query.From = page.Next; page.Next == "" {
				break
			}
		}
	}
	return nil
}

// spaced lets SQL find a name in a list by a substring.
func spaced(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " " + strings.Join(names, " ") + " "
}

// settleDestinations returns the revision that the resources in memory start from. Wherever a resource was
// in the last run, its revisions go on from above all that it had there, and none of those can be watched from.
func (s *Store) settleDestinations(db session) (start int64, err error) {
	var before string
	var reserved int64
	if err := db.row(`SELECT in_memory, reserved FROM state`).Scan(&before, &reserved); err != nil {
		return 0, err
	}
	kept, err := db.history()
	if err != nil || before == "" && len(s.options.InMemory) == 0 {
		return 0, err
	}
	start = max(kept.head, reserved) + 1
	if slices.ContainsFunc(strings.Fields(before), func(resource string) bool { return !slices.Contains(s.options.InMemory, resource) }) {
		if err := db.skipTo(start); err != nil {
			return 0, err
		}
		start++
	}
	if len(s.options.InMemory) > 0 {
		reserved = start + revisionBlock
	}
	err = db.exec(`UPDATE state SET in_memory = ?, reserved = ?`, spaced(s.options.InMemory), reserved)
	return start, err
}

func (s *Store) openSecondDestination(ctx context.Context, start int64) error {
	m := newStore(Options{HistoryAge: s.options.HistoryAge, HistoryBytes: s.options.HistoryBytes, MaxBytes: s.options.InMemoryBytes, Logger: s.options.Logger})
	m.disk, m.reserved = s, start+revisionBlock
	var err error
	if m.writer, err = openMemory(ctx); err != nil {
		return err
	}
	m.readers = m.writer
	if err := m.writer.transact(ctx, func(db session) error { return errors.Join(db.skipTo(start), m.loadState(db)) }); err != nil {
		return errors.Join(err, m.Close())
	}
	m.openedAt, m.uptimeAtOpen = s.openedAt, s.uptimeAtOpen
	s.memory = m
	return nil
}

// reserveRevisions has the disk vouch for some more revisions before the store in memory gives them out.
func (s *Store) reserveRevisions(ctx context.Context, count int) error {
	if s.disk == nil {
		return nil
	}
	s.mu.Lock()
	needed := s.head + int64(count)
	s.mu.Unlock()
	if needed <= s.reserved {
		return nil
	}
	err := s.disk.transact(ctx, func(db session) error {
		return db.exec(`UPDATE state SET reserved = ?`, needed+revisionBlock)
	})
	if err == nil {
		s.reserved = needed + revisionBlock
	}
	return err
}
