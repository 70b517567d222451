package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/coracle/coracle/migrations"
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Reader is a database that no store has open, in any released format. No file is changed, made or removed through it.
type Reader struct {
	// Pool has one connection.
	Pool  *backend.Pool
	found findings
	// scratchDir holds the copy that is read instead, if there is one.
	scratchDir string
}

// OpenReader takes no lock: the caller must keep any store away until Close.
// It writes only to finish a drain that was cut short, without which the database cannot be read.
func OpenReader(ctx context.Context, path string) (*Reader, error) {
	path, err := realPath(path)
	if err != nil {
		return nil, err
	}
	if err := resumeDrain(path); err != nil {
		return nil, err
	}
	if err := checkLength(path); err != nil {
		return nil, err
	}
	configureDriver()
	found, err := inspectWAL(ctx, path)
	if err != nil {
		return nil, err
	}
	pool, err := openCheckedPool(ctx, found.readOnlyURI(path))
	if err != nil {
		return nil, err
	}
	if err := pool.Use(ctx, func(db backend.Conn) error { return found.compareWithRecords(db, path) }); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return &Reader{Pool: pool, found: found}, nil
}

// Loss returns damage if the WAL is damaged or missing, so that acknowledged writes are gone.
func (r *Reader) Loss() error { return r.found.loss }

// Close closes the database.
func (r *Reader) Close() error {
	err := r.Pool.Close()
	if r.scratchDir != "" {
		err = errors.Join(err, os.RemoveAll(r.scratchDir))
	}
	return err
}

// realPath is needed because the WAL lies beside the real file.
func realPath(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// The ways to read a database without changing or making a file. An ordinary reader makes a -shm and a -wal file,
// but one that believes itself alone keeps the WAL's index in memory.
const (
	withWAL    = "mode=ro&vfs=unix-none"
	withoutWAL = "mode=ro&immutable=1"

	readOnlyPragmas = `PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY;`
)

func (found *findings) readOnlyURI(path string) string {
	if !hasWAL(path) || found.hasObsoleteWAL {
		return fileURI(path, withoutWAL)
	}
	return fileURI(path, withWAL)
}

// openReadOnlyPool returns a pool of one, if a first read succeeds.
func openReadOnlyPool(ctx context.Context, uri, pragmas string, firstRead func(backend.Conn) error) (*backend.Pool, error) {
	pool, err := openPool(ctx, uri, pragmas, 1)
	if err != nil {
		return nil, err
	}
	err = pool.Use(ctx, func(db backend.Conn) error {
		if err := sqlConn(db).Raw(keepWAL); err != nil {
			return err
		}
		return firstRead(db)
	})
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return pool, nil
}

// openCheckedPool reads what a store reads when it opens. Failing at that is damage, unless the system or a newer release is why.
func openCheckedPool(ctx context.Context, uri string) (*backend.Pool, error) {
	return openReadOnlyPool(ctx, uri, readOnlyPragmas, func(db backend.Conn) error {
		err := checkFormat(ctx, db)
		if err == nil || ctx.Err() != nil || errors.Is(err, migrations.ErrNewer) {
			return err
		}
		if failure, ok := errors.AsType[*driver.Error](err); ok && failure.Code() != sqlite3.SQLITE_ERROR {
			return err
		}
		return record.Damage(err.Error())
	})
}

func checkFormat(ctx context.Context, db backend.Conn) error {
	if err := migrations.Check(ctx, sqlConn(db)); err != nil {
		return err
	}
	_, err := tables.ReadPosition(db)
	return err
}

// checkLength finds the damage that SQLite would make worse or overlook:
// it deletes the WAL beside an empty database, and fills a last page that was cut short with zeros.
func checkLength(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.Size() < pageSize:
		return record.Damage(fmt.Sprintf("the file has only %d bytes", info.Size()))
	case info.Size()%pageSize != 0 && !hasWAL(path): // a WAL repairs what an interrupted checkpoint left
		return record.Damage("the file ends in the middle of a page")
	}
	return nil
}

func hasWAL(path string) bool {
	info, err := os.Stat(path + "-wal")
	return !errors.Is(err, fs.ErrNotExist) && (err != nil || info.Size() > 0)
}
