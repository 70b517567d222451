package sqlstore

import (
	"context"
	"net/url"
	"slices"
	"strings"
)

// Tag is a key in a record's Fields that the store keeps an index of.
type Tag string

// A tag starts with one of these, which sort before any other field.
const (
	exclusiveMark = "!"
	sharedMark    = "#"
)

// SharedTag returns a tag that any number of records may have.
func SharedTag(name string) Tag { return Tag(sharedMark + url.QueryEscape(name)) }

// ExclusiveTag returns a tag that only one record may have. A write that would make a second fails with ErrTaken.
func ExclusiveTag(name string) Tag { return Tag(exclusiveMark + url.QueryEscape(name)) }

// Name returns what the tag was made from.
func (t Tag) Name() string {
	name, _ := url.QueryUnescape(string(t[1:])) // it was escaped here
	return name
}

// Tags returns the tags among some fields, in order.
func (a Attributes) Tags() (tags []Tag) {
	for rest := strings.TrimPrefix(string(a), ","); strings.HasPrefix(rest, exclusiveMark) || strings.HasPrefix(rest, sharedMark); {
		tag, _, _ := strings.Cut(rest, "=")
		_, rest, _ = strings.Cut(rest, ",")
		tags = append(tags, Tag(tag))
	}
	return tags
}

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

// First returns one of the objects that have a tag, if there are any.
func (v TagIndex) First(ctx context.Context, tag Tag) (key Key, found bool, err error) {
	s := v.store
	for _, destination := range s.Destinations() {
		page, err := destination.taggedAfter(ctx, TagQuery{Tag: tag}, Tagged{Tag: tag}, 1)
		if err != nil {
			return Key{}, false, err
		} else if len(page) > 0 {
			return page[0].Key, true, nil
		}
	}
	return Key{}, false, nil
}

// Has reports whether any object has a tag.
func (v TagIndex) Has(ctx context.Context, tag Tag) (bool, error) {
	s := v.store
	_, found, err := s.Tags().First(ctx, tag)
	return found, err
}

const isTaggedQuery = `SELECT EXISTS (SELECT 1 FROM tags WHERE tag = ?)`

func (t Tag) isExclusive() bool { return strings.HasPrefix(string(t), exclusiveMark) }

func (tx *transaction) isTaken(tag Tag) (found bool, err error) {
	if tx.ahead != nil {
		return tx.ahead.taken[tag], nil
	}
	err = tx.db.row(isTaggedQuery, string(tag)).Scan(&found)
	return found, err
}

// EachPage visits pages, each as it is at the time. No read is open during a visit.
func (v TagIndex) EachPage(ctx context.Context, q TagQuery, visit func([]Tagged) error) error {
	s := v.store
	for _, destination := range s.Destinations() {
		if err := destination.eachTaggedHere(ctx, q, visit); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) eachTaggedHere(ctx context.Context, q TagQuery, visit func([]Tagged) error) error {
	for after := (Tagged{Tag: q.Tag}); ; {
		page, err := s.taggedAfter(ctx, q, after, maxBatchWrites)
		if err != nil || len(page) == 0 {
			return err
		}
		if err := visit(page); err != nil || len(page) < maxBatchWrites {
			return err
		}
		after = page[len(page)-1]
	}
}

func (s *Store) taggedAfter(ctx context.Context, q TagQuery, after Tagged, most int64) (page []Tagged, err error) {
	const query = `
		SELECT tag, resource, key FROM tags WHERE (tag, resource, key) > (?, ?, ?) AND tag <= ? AND instr(?, ' ' || resource || ' ') = 0
		ORDER BY tag, resource, key LIMIT ?`
	last := q.Tag
	if q.AsPrefix {
		last += "\x7f" // after anything that escaping leaves
	}
	err = s.readers.use(ctx, func(db session) error {
		return db.each(func(row scanner) error {
			var tag, resource, path string
			err := row.Scan(&tag, &resource, &path)
			page = append(page, Tagged{Tag(tag), keyAt(resource, path)})
			return err
		}, query, string(after.Tag), after.Resource, after.path(), string(last), spaced(s.options.InMemory), most)
	})
	return page, err
}

// missingFrom returns the tags that are not among others, which are in order.
func missingFrom(others, tags []Tag) []Tag {
	return slices.DeleteFunc(slices.Clone(tags), func(tag Tag) bool {
		_, found := slices.BinarySearch(others, tag)
		return found
	})
}

const addTag = `INSERT INTO tags (tag, resource, key) VALUES (?, ?, ?)`

// retag brings the index in line with a key's new fields. With ErrTaken it has changed nothing.
func (tx *transaction) retag(key Key, old, fields Attributes) (changed bool, err error) {
	had, has := old.Tags(), fields.Tags()
	added, removed := missingFrom(had, has), missingFrom(has, had)
	for _, tag := range added {
		if !tag.isExclusive() {
			break
		}
		if isTaken, err := tx.isTaken(tag); err != nil {
			return false, err
		} else if isTaken {
			return false, ErrTaken
		}
	}
	for _, tag := range added {
		if err := tx.db.send(addTag, string(tag), key.Resource, key.path()); err != nil {
			return false, err
		}
	}
	for _, tag := range removed {
		if err := tx.db.send(`DELETE FROM tags WHERE tag = ? AND resource = ? AND key = ?`, string(tag), key.Resource, key.path()); err != nil {
			return false, err
		}
	}
	if tx.ahead != nil {
		tx.ahead.retag(added, removed)
	}
	return len(added)+len(removed) > 0, nil
}
