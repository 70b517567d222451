package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// createFile builds the database under another name, so that a file at path is always a whole one.
func createFile(ctx context.Context, path string) error {
	if _, err := os.Stat(path + "-wal"); err == nil {
		return fmt.Errorf("the file is missing but %s-wal is there: put the database back, or remove that to start empty", path)
	}
	draft := path + ".new"
	if err := createDraft(draft); err != nil {
		return err
	}
	pool, err := openMigrated(ctx, fileURI(draft, "mode=rw"), layoutPragmas()+writerPragmas())
	if err != nil {
		return err
	}
	// Closing checkpoints too, but does not report a failure.
	if err := errors.Join(pool.Use(ctx, truncateWAL), pool.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

// createDraft makes an empty file, in place of whatever an earlier attempt has left.
func createDraft(draft string) error {
	for _, suffix := range []string{"-journal", "-wal", "-shm"} {
		if err := os.RemoveAll(draft + suffix); err != nil {
			return err
		}
	}
	return os.WriteFile(draft, nil, 0o600)
}

// Import makes a new, synced database at path, and has fill write to it in one transaction.
// After an error or a crash the file is of no use.
func Import(ctx context.Context, path string, fill func(backend.Conn) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Without a journal each page is written once, and the disk needs room for one copy.
	pragmas := `PRAGMA locking_mode = EXCLUSIVE;` + layoutPragmas() +
		`PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192;`
	pool, err := openMigrated(ctx, fileURI(path, "mode=rw"), pragmas)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	err = pool.Use(ctx, func(db backend.Conn) error {
		if err := db.Transact(fill); err != nil {
			return err
		}
		return enableWAL(db)
	})
	return errors.Join(err, pool.Close(), file.Sync(), file.Close())
}

func enableWAL(db backend.Conn) error { return db.Row(`PRAGMA journal_mode = WAL`).Scan(new(string)) }

// dropRemnants swaps the file for a copy of its rows, if bodies have been encrypted under a new key. Nothing less will do:
// SQLite leaves old bytes in free pages, and in the gaps of any page that it uses again. After an error the File is closed.
func (f *File) dropRemnants(ctx context.Context) error {
	var hasRemnants bool
	err := f.writer.Use(ctx, func(db backend.Conn) error { return db.Row(`SELECT has_remnants FROM state`).Scan(&hasRemnants) })
	if err != nil {
		return errors.Join(err, f.Close())
	}
	if !hasRemnants {
		return nil
	}
	draft := f.path + ".new"
	if err := f.copyTo(ctx, draft); err != nil { // a full disk must not stop the start
		f.options.Logger.Warn("the database may hold remnants from before its present key; the next start tries again to clear them",
			"database", f.name, "error", errors.Join(err, os.RemoveAll(draft)))
		return nil
	}
	if err := f.Close(); err != nil {
		return err
	}
	// The old WAL must be gone for good before it could meet the new file.
	if err := errors.Join(os.RemoveAll(f.path+"-wal"), syncPath(filepath.Dir(f.path))); err != nil {
		return err
	}
	if err := errors.Join(os.Rename(draft, f.path), syncPath(filepath.Dir(f.path))); err != nil {
		return err
	}
	return f.connect(ctx)
}

// copyTo leaves the database whole without its WAL, and a synced copy at draft.
func (f *File) copyTo(ctx context.Context, draft string) error {
	if err := createDraft(draft); err != nil {
		return err
	}
	err := f.writer.Use(ctx, func(db backend.Conn) error {
		if err := errors.Join(forgetWALID(db), truncateWAL(db)); err != nil {
			return err
		}
		_, err := sqlConn(db).ExecContext(ctx, `VACUUM INTO ?`, fileURI(draft, "mode=rw"))
		return err
	})
	if err != nil {
		return err
	}
	pool, err := openPool(ctx, fileURI(draft, "mode=rw"), `PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF;`, 1)
	if err != nil {
		return err
	}
	err = pool.Use(ctx, func(db backend.Conn) error {
		if err := db.Exec(`UPDATE state SET has_remnants = 0, file_id = '', wal_id = ''`); err != nil {
			return err
		}
		return enableWAL(db)
	})
	return errors.Join(err, pool.Close(), syncPath(draft))
}
