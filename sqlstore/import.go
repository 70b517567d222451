package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
)

// Import makes a new, synced database at path. The records keep their revisions, and its history starts at at.Revision.
// After an error or a crash the file is of no use, so make it under a name that no server opens.
func Import(ctx context.Context, path string, at Position, records iter.Seq2[*Stored, error]) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Without a journal each page is written once, and the disk needs room for one copy.
	pragmas := `PRAGMA locking_mode = EXCLUSIVE;` + layoutPragmas() + `PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192;`
	p, err := openMigrated(ctx, fileURI(path, "mode=rw"), pragmas)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	err = p.transact(ctx, func(db session) error { return db.importAll(ctx, at, records) })
	if err == nil {
		err = p.use(ctx, func(db session) error { return db.row(`PRAGMA journal_mode = WAL`).Scan(new(string)) })
	}
	return errors.Join(err, p.close(), file.Sync(), file.Close())
}

func (db session) importAll(ctx context.Context, at Position, records iter.Seq2[*Stored, error]) error {
	unsent := 0
	for r, err := range records {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := db.importOne(r, at); err != nil {
			return fmt.Errorf("%q: %w", r.Resource+" "+r.path(), err)
		}
		if unsent += r.size(); db.link != nil && unsent >= exportPageBytes {
			if err := db.link.flush(); err != nil {
				return err
			}
			unsent = 0
		}
	}
	if err := db.exec(`UPDATE state SET reserved = ?, uptime = ?`, at.Reserved, at.Uptime.Milliseconds()); err != nil {
		return err
	}
	if err := db.setSeal(at.Seal); err != nil {
		return err
	}
	return db.skipTo(at.Revision)
}

func (db session) importOne(r *Stored, at Position) error {
	const noPrevious, noGarbage = int64(0), int64(0)
	const addLatest = `INSERT INTO latest (resource, key, revision, live, uptime, labels, fields, checksum) VALUES (?, ?, ?, TRUE, ?, ?, ?, ?)`
	if r.Revision < 1 || r.Revision > at.Revision {
		return fmt.Errorf("revision %d is outside the database's", r.Revision)
	}
	if r.Encoding != at.Seal.encodingOf(r.Resource) {
		return fmt.Errorf("its encoding, %d, needs a newer release", r.Encoding)
	}
	if db.link != nil && !fitsAnIndex(&r.Record) {
		return ErrKeyTooLong
	}
	path, uptime, labels, fields := r.path(), r.WrittenAt.Milliseconds(), string(r.Labels), string(r.Fields)
	sum := int64(checksumOf(&r.Record, true))
	err := db.send(appendLog, r.Revision, r.Resource, path, int64(Create), noPrevious, uptime, noGarbage, labels, fields, r.Encoding, r.Body, sum)
	if err != nil {
		return err
	}
	if err := db.send(addLatest, r.Resource, path, r.Revision, uptime, labels, fields, sum); err != nil {
		return err
	}
	_, err = (&transaction{db: db}).retag(r.Key, "", r.Fields)
	return err
}
