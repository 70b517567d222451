package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"modernc.org/sqlite"

	"github.com/coracle/coracle/migrations"
)

const (
	// pageSize is small because a commit rewrites a whole page of every table that it touches.
	pageSize = 1024
	// checkpointBytes is small so that commits soon overwrite the WAL, which syncs faster than growing it.
	checkpointBytes = 1 << 20
	maxWALBytes     = 16 << 20
	readConnections = 4
	memoryURI       = ":memory:"
)

// layoutPragmas take effect only before the first write, and in this order.
func layoutPragmas() string {
	return fmt.Sprintf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;", pageSize)
}

// writerPragmas sets the timeout before any that reads the file. The lock of a store that has just closed
// lasts until a child that the program was starting has dropped its copy of the file.
func writerPragmas() string {
	return fmt.Sprintf(`
		PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
		PRAGMA cache_size = -1536; PRAGMA temp_store = MEMORY;
		PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d;`, checkpointBytes/pageSize, maxWALBytes/2)
}

const readerPragmas = `PRAGMA busy_timeout = 5000; PRAGMA cache_size = -1536; PRAGMA temp_store = MEMORY; PRAGMA query_only = ON;`

func fileURI(path, query string) string {
	return (&url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: query}).String()
}

// configureDriver takes effect only before the process opens its first database. Both are
// improvements where the platform has them, and SQLite's defaults are safe where it has not.
func configureDriver() {
	_, _ = sqlite.Fdatasync(true)
	_, _ = sqlite.OFDLocking(true)
}

// openMemory returns one connection for readers and writer alike: a memory database is private to its connection.
func openMemory(ctx context.Context) (*pool, error) {
	return openMigrated(ctx, memoryURI, layoutPragmas()+writerPragmas())
}

// openFile creates the database if need be, and migrates it.
func (s *Store) openFile(ctx context.Context) (found origin, err error) {
	configureDriver()
	path, err := filepath.Abs(s.options.Path)
	if err != nil {
		return found, err
	}
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		err = createFile(ctx, path)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path) // the WAL lies beside the real file
	}
	if err != nil {
		return found, err
	}
	stopAccessTimes(path)
	// A killed process can leave a commit in the WAL that it never synced. Nobody may see that until it is durable.
	if err := syncPath(path + "-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return found, err
	}
	if found, err = prepareFiles(ctx, path); err != nil {
		return found, err
	}
	if err := s.reserve.drainIfStuck(path); err != nil {
		return found, err
	}
	// This locks other processes out, and so keeps the WAL's index on the heap instead of in a mapped file.
	// A write to such a mapping waits for a stalled disk in a page fault, which stops every goroutine at the next collection.
	exclusive := fileURI(path, "mode=rw&vfs=unix-excl")
	if s.writer, err = openPool(ctx, exclusive, writerPragmas(), 1); err != nil {
		return found, err
	}
	s.files = &files{path: path, logger: s.options.Logger, noticed: make(chan struct{})}
	err = s.writer.use(ctx, func(db session) error {
		// The last commit may lack its padding, so the next must not follow it in the WAL. A full disk may leave no choice.
		if err := rewindWAL(db); err != nil && !s.reserve.isOutOfSpace(err) {
			return err
		}
		return migrations.Apply(ctx, db.conn)
	})
	if err == nil {
		s.readers, err = openPool(ctx, exclusive, readerPragmas, readConnections)
	}
	if err != nil {
		return found, errors.Join(err, s.closeWriter())
	}
	return found, nil
}

func openMigrated(ctx context.Context, uri, pragmas string) (*pool, error) {
	p, err := openPool(ctx, uri, pragmas, 1)
	if err != nil {
		return nil, err
	}
	if err := p.use(ctx, func(db session) error { return migrations.Apply(ctx, db.conn) }); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

// createFile builds the database under another name, so that a file at path is always a whole one.
func createFile(ctx context.Context, path string) error {
	if _, err := os.Stat(path + "-wal"); err == nil {
		return fmt.Errorf("the file is missing but %s-wal is there: put the database back, or remove that to start empty", path)
	}
	draft := path + ".new"
	if err := startDraft(draft); err != nil {
		return err
	}
	p, err := openMigrated(ctx, fileURI(draft, "mode=rw"), layoutPragmas()+writerPragmas())
	if err != nil {
		return err
	}
	// Closing checkpoints too, but does not report a failure.
	if err := errors.Join(p.use(ctx, emptyWAL), p.close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

// startDraft makes an empty file, in place of whatever an earlier attempt has left.
func startDraft(draft string) error {
	for _, suffix := range []string{"-journal", "-wal", "-shm"} {
		if err := os.RemoveAll(draft + suffix); err != nil {
			return err
		}
	}
	return os.WriteFile(draft, nil, 0o600)
}

// emptyWAL waits for the readers that still use the WAL, copies it into the database and truncates it.
func emptyWAL(db session) error {
	return db.exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
}

// rewindWAL is emptyWAL, but the WAL keeps its blocks for the commits to come.
func rewindWAL(db session) error {
	return db.exec(`PRAGMA wal_checkpoint(RESTART)`)
}

// checkpoint is rewindWAL, on the reserve if the disk is full.
func (s *Store) checkpoint(ctx context.Context) error {
	return s.reserve.drawOn(func() error { return s.writer.use(ctx, rewindWAL) })
}

// boundWAL empties a WAL that has outgrown its usual size. SQLite starts the WAL over only at
// a moment when no reader uses it, and under overlapping reads no such moment comes by itself.
// It does not make the writes wait for a check, whose reads are long.
func (s *Store) boundWAL(ctx context.Context) error {
	if s.options.Path == "" || s.diskFull.Load() || s.longReads.Load() > 0 {
		return nil
	}
	info, err := os.Stat(s.options.Path + "-wal")
	if err != nil || info.Size() <= maxWALBytes {
		return err
	}
	return s.writer.use(ctx, emptyWAL)
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
