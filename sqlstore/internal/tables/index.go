package tables

import (
	"cmp"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// IndexEntry is a key's row in the latest table. It is zero for an unknown key.
type IndexEntry struct {
	Revision       int64
	IsLive         bool
	Labels, Fields record.Attributes
	Checksum       record.Checksum
	// BodySize is that of the version in the log.
	BodySize int64
}

// IsSound verifies the entry's checksum.
func (e *IndexEntry) IsSound(key record.Key) bool {
	operation := record.Delete
	if e.IsLive {
		operation = record.Update
	}
	return e.Checksum.MatchesAttributes(&record.Record{Key: key, Revision: e.Revision, Labels: e.Labels, Fields: e.Fields}, operation)
}

// LiveRevision is zero for a key that is unknown or deleted.
func (e *IndexEntry) LiveRevision() int64 {
	if e.IsLive {
		return e.Revision
	}
	return 0
}

// QueueLookUp reads a key's entry into e. It leaves e as it is for an unknown key.
func QueueLookUp(db backend.Conn, key record.Key, e *IndexEntry) error {
	const query = `
		SELECT revision, live, labels, fields, checksum, (SELECT ifnull(length(body), 0) FROM log WHERE log.revision = latest.revision)
		FROM latest WHERE resource = ? AND key = ?`
	return db.QueueQuery(func(row backend.Row) error {
		err := row.Scan(&e.Revision, &e.IsLive, (*string)(&e.Labels), (*string)(&e.Fields), &e.Checksum, &e.BodySize)
		return cmp.Or(err, backend.StopRows)
	}, query, key.Resource, key.Path())
}

// LookUp returns a key's entry.
func LookUp(db backend.Conn, key record.Key) (entry IndexEntry, err error) {
	if err := QueueLookUp(db, key, &entry); err != nil {
		return entry, err
	}
	err = db.Flush()
	return entry, err
}

// SetEntry inserts or replaces a key's entry.
func SetEntry(db backend.Conn, key record.Key, e *IndexEntry, writtenAt time.Duration) error {
	return db.Queue(backend.SetLatest,
		key.Resource, key.Path(), e.Revision, e.IsLive, writtenAt.Milliseconds(), string(e.Labels), string(e.Fields), int64(e.Checksum))
}

// QueueIsTagged tells found whether any key has a tag.
func QueueIsTagged(db backend.Conn, tag record.Tag, found func(bool)) error {
	return db.QueueQuery(func(row backend.Row) error {
		var isTagged bool
		err := row.Scan(&isTagged)
		found(isTagged)
		return err
	}, `SELECT EXISTS (SELECT 1 FROM tags WHERE tag = ?)`, string(tag))
}

// IsTagged reports whether any key has a tag.
func IsTagged(db backend.Conn, tag record.Tag) (isTagged bool, err error) {
	if err := QueueIsTagged(db, tag, func(found bool) { isTagged = found }); err != nil {
		return false, err
	}
	err = db.Flush()
	return isTagged, err
}

// CheckTagsFree fails with ErrTaken if another key has one of the exclusive tags that a write adds.
func CheckTagsFree(diff record.TagDiff, isTagged func(record.Tag) (bool, error)) error {
	for _, tag := range diff.Added {
		if !tag.IsExclusive() {
			break
		}
		isTaken, err := isTagged(tag)
		if err != nil {
			return err
		}
		if isTaken {
			return backend.ErrTaken
		}
	}
	return nil
}

// UpdateTags applies a change of a key's tags to the tags table.
func UpdateTags(db backend.Conn, key record.Key, diff record.TagDiff) error {
	const add = `INSERT INTO tags (tag, resource, key) VALUES (?, ?, ?)`
	const remove = `DELETE FROM tags WHERE tag = ? AND resource = ? AND key = ?`
	for _, tag := range diff.Added {
		if err := db.Queue(add, string(tag), key.Resource, key.Path()); err != nil {
			return err
		}
	}
	for _, tag := range diff.Removed {
		if err := db.Queue(remove, string(tag), key.Resource, key.Path()); err != nil {
			return err
		}
	}
	return nil
}
