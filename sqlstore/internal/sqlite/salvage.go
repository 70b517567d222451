package sqlite

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// OpenDamaged is OpenReader for a file that may be too damaged for that, in order to salvage records from it.
// If the header or the schema is lost, it reads a temporary copy that has new ones.
func OpenDamaged(ctx context.Context, path string) (*Reader, error) {
	path, err := realPath(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() < pageSize { // SQLite would delete the WAL of an empty file
		return nil, record.Damage("the file has not even one page")
	}
	reader, openErr := openLeniently(ctx, path)
	if openErr == nil {
		return reader, nil
	}
	scratchDir, err := os.MkdirTemp("", "coracle-salvage")
	if err != nil {
		return nil, errors.Join(openErr, err)
	}
	if reader, err = openRepairedCopy(ctx, path, filepath.Join(scratchDir, "repaired.db")); err != nil {
		_ = os.RemoveAll(scratchDir) // it has only a copy
		return nil, openErr
	}
	reader.scratchDir = scratchDir
	return reader, nil
}

// openLeniently also opens a file that is shorter than its header says, which writable_schema allows.
func openLeniently(ctx context.Context, path string) (*Reader, error) {
	const pragmas = `PRAGMA writable_schema = ON; ` + readOnlyPragmas
	configureDriver()
	found, _ := inspectWAL(ctx, path) // after a failure SQLite makes of the WAL what it can
	pool, err := openReadOnlyPool(ctx, found.readOnlyURI(path), pragmas, func(db backend.Conn) error {
		_ = found.compareWithRecords(db, path) // what it reads may be among the damage
		return db.Exec(`SELECT 1 FROM latest, log, state LIMIT 0`)
	})
	if err != nil {
		return nil, err
	}
	return &Reader{Pool: pool, found: found}, nil
}

// openRepairedCopy replaces the first page, which has the header and the schema. The new schema fits in that page,
// and makes its tables in the order of the first migration, so they start at the same pages.
func openRepairedCopy(ctx context.Context, from, to string) (*Reader, error) {
	const schema = `
		CREATE TABLE log (revision INTEGER PRIMARY KEY AUTOINCREMENT,
			resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body, checksum DEFAULT 0);
		CREATE TABLE latest (resource, key, revision, live, PRIMARY KEY (resource, key)) WITHOUT ROWID;
		CREATE TABLE state (watermark, garbage, uptime);`
	pool, err := openPool(ctx, fileURI(to, "mode=rwc"), layoutPragmas()+schema, 1)
	if err != nil {
		return nil, err
	}
	if err := pool.Close(); err != nil {
		return nil, err
	}
	empty, err := os.ReadFile(to)
	if err != nil {
		return nil, err
	}
	clear(empty[pageCountOffset:][:4]) // zeros make SQLite go by the size of the file
	if err := copyFile(from, to, empty[:pageSize]); err != nil {
		return nil, err
	}
	if hasWAL(from) {
		if err := copyFile(from+"-wal", to+"-wal", nil); err != nil {
			return nil, err
		}
	}
	return openLeniently(ctx, to)
}
