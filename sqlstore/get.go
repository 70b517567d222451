package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Get returns the current version of an object. It fails with ErrNotFound or a *DamagedError.
func (s *Store) Get(ctx context.Context, key Key) (Record, error) {
	return s.For(key.Resource).get(ctx, key)
}

func (s *Store) get(ctx context.Context, key Key) (Record, error) {
	// The log's copy of the checksum lies behind the body, and would cost another read.
	const query = `
		SELECT latest.revision, latest.checksum, ifnull(log.labels, ''), ifnull(log.fields, ''), body
		FROM latest LEFT JOIN log ON log.revision = latest.revision WHERE latest.resource = ? AND latest.key = ? AND live`
	if err := s.monitor.CheckSound(); err != nil {
		return Record{}, err
	}
	mayBeHidden := s.monitor.MayHideKeys() // as of before the read, which a repair may follow
	r := Record{Key: key}
	var sum record.Checksum
	err := s.readers.Use(ctx, func(db backend.Conn) error {
		return db.Row(query, key.Resource, key.Path()).Scan(&r.Revision, &sum, (*string)(&r.Labels), (*string)(&r.Fields), &r.Body)
	})
	switch {
	case errors.Is(err, sql.ErrNoRows) && mayBeHidden:
		if err = integrity.ConfirmAbsent(ctx, s.readers, key); errors.Is(err, ErrConflict) {
			return s.get(ctx, key)
		}
		return Record{}, cmp.Or(err, ErrNotFound)
	case errors.Is(err, sql.ErrNoRows):
		return Record{}, ErrNotFound
	case err != nil:
		return Record{}, err
	case s.options.Encryption.OpenRecord(&r, sum):
		return r, s.coordinator.SyncTo(ctx, r.Revision) // no read may be ahead of the followers
	case !sum.MatchesAttributes(&r, Update):
		r.Labels, r.Fields = "", ""
	}
	return Record{}, s.monitor.ReportDamaged(r)
}

// Versions returns the records at the given revisions, which a list at listedAt named, in that order.
// It stops early once it has read maxBytes. A damaged record has only its revision. It fails with ErrCompacted as List does.
func (s *Store) Versions(ctx context.Context, listedAt int64, revisions []int64, maxBytes int) (records []Record, err error) {
	const query = `
		SELECT wanted.value, checksum, ifnull(resource, ''), ifnull(log.key, ''), ifnull(labels, ''), ifnull(fields, ''), body
		FROM ` + backend.EachNumber + ` AS wanted LEFT JOIN log ON log.revision = wanted.value`
	wanted, err := json.Marshal(revisions)
	if err != nil {
		return nil, err
	}
	size := 0
	err = s.readAt(ctx, listedAt, func(db backend.Conn) error {
		query, args := db.LimitQuery(backend.Limit{Rows: len(revisions), Bytes: max(maxBytes, 1)}, `length(body)`, query, string(wanted))
		return db.QueueQuery(func(row backend.Row) error {
			var r Record
			var sum record.Checksum
			var resource, path string
			if err := row.Scan(&r.Revision, &sum, &resource, &path, (*string)(&r.Labels), (*string)(&r.Fields), &r.Body); err != nil {
				return err
			}
			r.Key = record.KeyAt(resource, path)
			size += r.Size()
			if !s.options.Encryption.OpenRecord(&r, sum) {
				r = Record{Revision: r.Revision}
			}
			records = append(records, r)
			if size >= maxBytes {
				return backend.StopRows
			}
			return nil
		}, query, args...)
	})
	return records, err
}

// readAt runs reads in a snapshot whose history includes revision.
func (s *Store) readAt(ctx context.Context, revision int64, work func(backend.Conn) error) error {
	if err := s.monitor.CheckSound(); err != nil {
		return err
	}
	return s.readers.Snapshot(ctx, func(db backend.Conn) error {
		if err := tables.QueueCheckInHistory(db, revision); err != nil {
			return err
		}
		return work(db)
	})
}
