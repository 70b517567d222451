package dump

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Import fills empty tables, in the caller's transaction. The records keep their revisions, and the history starts at at.Revision.
func Import(ctx context.Context, db backend.Conn, at tables.Position, records iter.Seq2[*record.Stored, error]) error {
	queuedBytes := 0
	for r, err := range records {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := importRecord(db, r, at); err != nil {
			return RecordError(r, err)
		}
		queuedBytes += r.Size()
		if queuedBytes >= tables.PageBytes {
			if err := db.Flush(); err != nil {
				return err
			}
			queuedBytes = 0
		}
	}
	if err := db.Exec(`UPDATE state SET reserved = ?, uptime = ?`, at.Reserved, at.Uptime.Milliseconds()); err != nil {
		return err
	}
	if err := tables.SetSeal(db, at.Seal); err != nil {
		return err
	}
	return tables.SkipTo(db, at.Revision)
}

// RecordError says which record could not be imported.
func RecordError(r *record.Stored, err error) error {
	return fmt.Errorf("%q: %w", r.Resource+" "+r.Path(), err)
}

func importRecord(db backend.Conn, r *record.Stored, at tables.Position) error {
	const noPrevious, noGarbage = 0, 0
	// Unlike tables.SetEntry, this fails for a key that comes twice.
	const addEntry = `
		INSERT INTO latest (resource, key, revision, live, uptime, labels, fields, checksum) VALUES (?, ?, ?, TRUE, ?, ?, ?, ?)`
	if r.Revision < 1 || r.Revision > at.Revision {
		return fmt.Errorf("revision %d is outside the database's", r.Revision)
	}
	if r.Encoding != at.Seal.EncodingOf(r.Resource) {
		return fmt.Errorf("its encoding, %d, needs a newer release", r.Encoding)
	}
	row := tables.LogRow{Stored: *r, Operation: record.Create, Checksum: record.ChecksumOf(&r.Record, record.Create)}
	if err := tables.Append(db, &row, noPrevious, noGarbage); err != nil {
		return err
	}
	err := db.Queue(addEntry,
		r.Resource, r.Path(), r.Revision, r.WrittenAt.Milliseconds(), string(r.Labels), string(r.Fields), int64(row.Checksum))
	if err != nil {
		return err
	}
	tags := record.TagDiff{Added: r.Fields.Tags()}
	if err := tables.CheckTagsFree(tags, func(tag record.Tag) (bool, error) { return tables.IsTagged(db, tag) }); err != nil {
		return err
	}
	return tables.UpdateTags(db, r.Key, tags)
}
