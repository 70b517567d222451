package sqlstore

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// TagIndex finds objects by their tags. A field whose name is a Tag is one, and the commit keeps the index in step with those.
// Shared tags name an object's owners and what it uses. An exclusive tag allocates something, such as an address.
type TagIndex struct{ store *Store }

// Tags returns the store's index of tags.
func (s *Store) Tags() TagIndex { return TagIndex{s} }

// Tagged is one tag of one object.
type Tagged struct {
	Tag Tag
	Key
}

// TagQuery asks for the objects that have a tag.
type TagQuery struct {
	Tag Tag
	// AsPrefix also finds the tags whose names start with this one's.
	AsPrefix bool
}

// First returns one of the objects that have a tag, on the disk or in memory, if there are any.
func (x TagIndex) First(ctx context.Context, tag Tag) (key Key, found bool, err error) {
	for _, s := range x.store.Destinations() {
		page, err := s.taggedAfter(ctx, TagQuery{Tag: tag}, Tagged{Tag: tag}, 1)
		if err != nil {
			return Key{}, false, err
		}
		if len(page) > 0 {
			return page[0].Key, true, nil
		}
	}
	return Key{}, false, nil
}

// Has reports whether any object has a tag.
func (x TagIndex) Has(ctx context.Context, tag Tag) (bool, error) {
	_, found, err := x.First(ctx, tag)
	return found, err
}

// EachPage visits the matches on the disk, and then those in memory. Each page is as it is at the time,
// so they are not of one revision. No read is open during a visit.
func (x TagIndex) EachPage(ctx context.Context, q TagQuery, visit func([]Tagged) error) error {
	for _, s := range x.store.Destinations() {
		if err := s.eachTaggedPage(ctx, q, visit); err != nil {
			return err
		}
	}
	return nil
}

// Changes is as Store.Changes, for the deletes and the changes to shared tags of every resource. It reads this store's log alone.
func (x TagIndex) Changes(ctx context.Context, after, through int64, maxBytes int) ([]Change, int64, error) {
	if x.store.state.AreTagsUnchanged(after, through) {
		return nil, through, nil
	}
	return x.store.readChanges(ctx, ChangeQuery{After: after, Through: through, MaxBytes: maxBytes}, tables.ChangesTags)
}

// AwaitChanges waits until Changes may find some after a revision, and is not woken by other commits.
// It returns the revision after which to ask for them, which spares a read of the commits in between.
func (x TagIndex) AwaitChanges(ctx context.Context, after int64) (int64, error) {
	return x.store.state.AwaitTagChanges(ctx, after)
}

func (s *Store) eachTaggedPage(ctx context.Context, q TagQuery, visit func([]Tagged) error) error {
	after := Tagged{Tag: q.Tag}
	for {
		page, err := s.taggedAfter(ctx, q, after, tables.PageRows)
		if err != nil || len(page) == 0 {
			return err
		}
		if err := visit(page); err != nil || len(page) < tables.PageRows {
			return err
		}
		after = page[len(page)-1]
	}
}

// taggedAfter leaves out hidden objects.
func (s *Store) taggedAfter(ctx context.Context, q TagQuery, after Tagged, maxRows int64) (page []Tagged, err error) {
	const query = `
		SELECT tag, resource, key FROM tags WHERE (tag, resource, key) > (?, ?, ?) AND tag <= ? AND instr(?, ' ' || resource || ' ') = 0
		ORDER BY tag, resource, key LIMIT ?`
	last := q.Tag
	if q.AsPrefix {
		last += "\x7f" // after anything that escaping leaves
	}
	err = s.readers.Use(ctx, func(db backend.Conn) error {
		return db.Each(func(row backend.Row) error {
			var tag, resource, path string
			err := row.Scan(&tag, &resource, &path)
			page = append(page, Tagged{Tag(tag), record.KeyAt(resource, path)})
			return err
		}, query, string(after.Tag), after.Resource, after.Path(), string(last), record.NameList(s.options.InMemory), maxRows)
	})
	return page, err
}
