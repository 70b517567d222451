package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Salvaged is what Salvage has found out beside the records.
type Salvaged struct {
	// At has at least the revision and the uptime of the newest record that was found.
	At Position
	// Incomplete names the resources that may have records which were not visited.
	Incomplete []string
	// HasLostWrites is set if the WAL is damaged or missing, so that the records may not be the newest.
	HasLostWrites bool
}

// SalvageFile is Salvage for a SQLite file that may be too damaged for OpenReadOnly. The caller must keep any Store away.
func SalvageFile(ctx context.Context, path string, resources []string, visit func(*Stored) error) (Salvaged, error) {
	path, err := filepath.EvalSymlinks(path) // the WAL lies beside the real file
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return Salvaged{}, err
	}
	if info, err := os.Stat(path); err != nil || info.Size() < pageSize { // SQLite would delete the WAL of an empty file
		return Salvaged{}, cmp.Or(err, error(damage("the file has not even one page")))
	}
	db, err := openLeniently(ctx, path)
	if err != nil {
		scratch, copyErr := os.MkdirTemp("", "coracle-salvage")
		if copyErr != nil {
			return Salvaged{}, errors.Join(err, copyErr)
		}
		defer func() { _ = os.RemoveAll(scratch) }() // it has only a copy
		mended := filepath.Join(scratch, "mended.db")
		if copyErr = copyWithNewFirstPage(ctx, path, mended); copyErr == nil {
			db, copyErr = openLeniently(ctx, mended)
		}
		if copyErr != nil {
			return Salvaged{}, err
		}
	}
	defer func() { _ = db.Close() }() // it was only read
	found, err := db.Salvage(ctx, resources, visit)
	found.HasLostWrites = db.LostWrites() != nil
	return found, err
}

// openLeniently also opens a file that is shorter than its header says, which writable_schema allows.
func openLeniently(ctx context.Context, path string) (*ReadOnly, error) {
	configureDriver()
	const pragmas = `PRAGMA writable_schema = ON; PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY;`
	found, droppedThrough, _ := inspectWAL(ctx, path) // SQLite then makes of the WAL what it can
	mode := withWAL
	if !hasWAL(path) || found.hasSpentWAL {
		mode = withoutWAL
	}
	reader, err := openPool(ctx, fileURI(path, mode), pragmas, 1)
	if err != nil {
		return nil, err
	}
	err = reader.use(ctx, func(db session) error {
		if err := db.conn.Raw(keepWAL); err != nil {
			return err
		}
		_ = found.inspect(db, path, droppedThrough) // what it reads may be among the damage
		return db.exec(`SELECT 1 FROM latest, log, state LIMIT 0`)
	})
	if err != nil {
		return nil, errors.Join(err, reader.close())
	}
	return &ReadOnly{reader: reader, origin: found}, nil
}

// copyWithNewFirstPage replaces the header and the schema. The new schema fits in one page,
// and makes its tables in the order of the first migration, so they start at the same pages.
func copyWithNewFirstPage(ctx context.Context, from, to string) error {
	const pageCountAt = 28 // zeros there make SQLite go by the size of the file
	const schema = `
		CREATE TABLE log (revision INTEGER PRIMARY KEY AUTOINCREMENT,
			resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body, checksum DEFAULT 0);
		CREATE TABLE latest (resource, key, revision, live, PRIMARY KEY (resource, key)) WITHOUT ROWID;
		CREATE TABLE state (watermark, garbage, uptime);`
	blank, err := openPool(ctx, fileURI(to, "mode=rwc"), layoutPragmas()+schema, 1)
	if err != nil {
		return err
	}
	if err := blank.close(); err != nil {
		return err
	}
	empty, err := os.ReadFile(to)
	if err != nil {
		return err
	}
	clear(empty[pageCountAt:][:4])
	if err := copyOver(from, to, empty[:pageSize]); err != nil || !hasWAL(from) {
		return err
	}
	return copyOver(from+"-wal", to+"-wal", nil)
}

// copyOver copies a file, but for its start.
func copyOver(from, to string, start []byte) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, source); err == nil {
		_, err = target.WriteAt(start, 0)
	}
	return errors.Join(err, target.Close())
}

// Salvage visits the live records of some resources, or with none named of all, in the order of an export.
// It goes on past damage. A record that is known to exist, but cannot be read, has only its key and revision.
func (r *ReadOnly) Salvage(ctx context.Context, resources []string, visit func(*Stored) error) (found Salvaged, err error) {
	err = r.reader.use(ctx, func(db session) error {
		if at, _, err := db.position(); err == nil {
			found.At = at
		}
		live := map[Key]int64{}
		if resources == nil {
			err = db.noteLive(live, `SELECT resource, key, revision, live FROM latest`)
		} else {
			found.Incomplete = db.salvageIndex(live, resources)
		}
		keys := slices.SortedFunc(maps.Keys(live), func(a, b Key) int {
			return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.path(), b.path()))
		})
		sum, _ := db.checksumColumn() // without it, no row is verified
		for i := 0; i < len(keys) && err == nil; i++ {
			record, isSound, readErr := db.storedAt(live[keys[i]], sum)
			if errors.Is(readErr, ErrUnavailable) {
				return readErr
			}
			if readErr == nil && record.Key != keys[i] { // the damage is in a key, so the object that it was may seem to be gone
				found.Incomplete = append(found.Incomplete, keys[i].Resource)
			}
			if !isSound || record.Key != keys[i] {
				record = &Stored{Record: Record{Key: keys[i], Revision: live[keys[i]]}}
			}
			found.At.Revision, found.At.Uptime = max(found.At.Revision, record.Revision), max(found.At.Uptime, record.WrittenAt)
			err = cmp.Or(ctx.Err(), visit(record))
		}
		return err
	})
	return found, err
}

// salvageIndex falls back on the log, whose last row for each key says the same as the index.
// It returns the resources that it is unsure of.
func (db session) salvageIndex(live map[Key]int64, resources []string) (incomplete []string) {
	for _, resource := range resources {
		if db.noteLive(live, `SELECT resource, key, revision, live FROM latest WHERE resource = ?`, resource) != nil {
			incomplete = append(incomplete, resource)
		}
	}
	const replay = `SELECT resource, key, revision, operation <> 3 FROM log WHERE instr(?, ' ' || resource || ' ') > 0 ORDER BY revision`
	replayed := map[Key]int64{}
	if len(incomplete) > 0 && db.noteLive(replayed, replay, spaced(incomplete)) == nil {
		maps.Copy(live, replayed)
		return nil
	}
	return incomplete
}

func (db session) noteLive(live map[Key]int64, query string, args ...any) error {
	return db.each(func(row scanner) error {
		var resource, path string
		var revision int64
		var isLive bool
		err := row.Scan(&resource, &path, &revision, &isLive)
		if delete(live, keyAt(resource, path)); isLive {
			live[keyAt(resource, path)] = revision
		}
		return err
	}, query, args...)
}

func (db session) storedAt(revision int64, checksumColumn string) (r *Stored, isSound bool, err error) {
	query := `SELECT resource, key, uptime, labels, fields, encoding, body, ` + checksumColumn + ` FROM log WHERE revision = ?`
	var resource, path string
	var sum checksum
	r = &Stored{Record: Record{Revision: revision}}
	err = db.row(query, revision).Scan(
		&resource, &path, (*milliseconds)(&r.WrittenAt), (*string)(&r.Labels), (*string)(&r.Fields), &r.Encoding, &r.Body, &sum)
	r.Key = keyAt(resource, path)
	return r, err == nil && sum.matchesAttributes(&r.Record, true) && sum.matchesBody(&r.Record, r.Encoding == encodingSealed), err
}

// Decrypted returns the record's JSON, or nil if that is under none of the ciphers.
func (r *Stored) Decrypted(ciphers []*Cipher) []byte {
	if r.Encoding == encodingJSON {
		return r.Body
	}
	for _, cipher := range ciphers {
		if body, err := cipher.open(&r.Record); err == nil {
			return body
		}
	}
	return nil
}
