package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/coracle/coracle/migrations"
	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// File is a database in a file. It is its own backend.Disk.
type File struct {
	database
	// name is the path as it was given, and path is absolute and without links. The WAL lies beside the latter.
	name, path string
	watcher    *fileWatcher
	reserve    *reserve
	isFull     atomic.Bool
	longReads  atomic.Int64

	// Once Open has returned, only the store's writer uses these two.
	// pendingSkip is set while a full disk holds up skipUsedRevisions.
	pendingSkip        *findings
	bytesSinceWALCheck int
}

// Open opens a database file, and creates, recovers or migrates it as needed. One from a newer release is refused and left as it is.
func Open(ctx context.Context, path string, options Options) (*File, error) {
	f := &File{database: database{options: options}, name: path, reserve: &reserve{path: path + "-reserve"}}
	if err := f.connect(ctx); err != nil {
		return nil, err
	}
	if err := f.Transact(ctx, backend.WholeReserve, f.reencrypt); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if err := f.dropRemnants(ctx); err != nil {
		return nil, err
	}
	if err := f.start(ctx); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// connect opens the pools and recovers from whatever has happened to the files. After an error they are closed.
func (f *File) connect(ctx context.Context) error {
	var found findings
	err := f.reserve.retryOnSpace(backend.WholeReserve, func() (err error) {
		if found, err = f.prepareFiles(ctx); err != nil {
			return err
		}
		return f.openPools(ctx)
	})
	if err != nil {
		return err
	}
	if err := f.skipUsedRevisions(ctx, found); err != nil {
		return errors.Join(err, f.Close())
	}
	return nil
}

// prepareFiles leaves files that SQLite can safely open for writing.
func (f *File) prepareFiles(ctx context.Context) (found findings, err error) {
	configureDriver()
	path, err := filepath.Abs(f.name)
	if err != nil {
		return found, err
	}
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		err = createFile(ctx, path)
	}
	if err != nil {
		return found, err
	}
	if f.path, err = filepath.EvalSymlinks(path); err != nil {
		return found, err
	}
	stopAccessTimes(f.path)
	// A killed process can leave a commit in the WAL that it never synced. Nobody may see that until it is durable.
	if err := syncPath(f.path + "-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return found, err
	}
	if found, err = examineFiles(ctx, f.path); err != nil {
		return found, err
	}
	return found, drainIfStuck(f.path, fileSize(f.reserve.path))
}

func (f *File) openPools(ctx context.Context) (err error) {
	exclusive := fileURI(f.path, "mode=rw&vfs=unix-excl") // see "A stalled disk" in the package comment
	if f.writer, err = openPool(ctx, exclusive, writerPragmas(), 1); err != nil {
		return err
	}
	f.watcher = newFileWatcher(f.path, f.options.Logger)
	err = f.writer.Use(ctx, func(db backend.Conn) error {
		// The last commit may lack its padding, so the next must not follow it in the WAL. A full disk may leave no choice.
		if err := restartWAL(db); err != nil && !f.reserve.isOutOfSpace(err) {
			return err
		}
		return migrations.Apply(ctx, sqlConn(db))
	})
	if err != nil {
		return errors.Join(err, f.closeWriter())
	}
	if f.readers, err = openPool(ctx, exclusive, readerPragmas, readConnections); err != nil {
		return errors.Join(err, f.closeWriter())
	}
	return nil
}

// start loads the state, fills the reserve and begins to watch the files.
func (f *File) start(ctx context.Context) error {
	if err := f.Transact(ctx, backend.WholeReserve, f.loadState); err != nil {
		return err
	}
	if !f.reserve.refill() {
		f.markFull()
	}
	if err := f.recordFileIDs(ctx); err != nil {
		return err
	}
	if err := f.writer.Use(ctx, f.watcher.start); err != nil {
		return err
	}
	f.writer.Guard = f.watcher.guard
	return nil
}

// Name implements backend.Database.
func (f *File) Name() string { return f.name }

// Traits implements backend.Database.
func (f *File) Traits() backend.Traits { return backend.Traits{IsFile: true} }

// Disk implements backend.Database.
func (f *File) Disk() backend.Disk { return f }

// Run implements backend.Database.
func (f *File) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { trimCaches(ctx, f.readers) })
	running.Go(func() { trimCaches(ctx, f.writer) })
	f.watchWhileIdle(ctx)
	running.Wait()
}

// Shutdown implements backend.Database.
func (f *File) Shutdown(ctx context.Context) error {
	err := f.options.State.Clock.Save(ctx, f.writer)
	// The reserve is worth more than the uptime since the last commit, and a lost file has been logged.
	if f.reserve.isOutOfSpace(err) || errors.Is(err, backend.ErrFileLost) {
		return nil
	}
	return err
}

// Close implements backend.Database.
func (f *File) Close() error {
	err := f.readers.Close()
	if f.isFull.Load() {
		defer f.reserve.refill() // with the blocks of the WAL, before another program takes them
	}
	return errors.Join(err, f.closeWriter())
}

// closeWriter lets SQLite fold the WAL into the database and delete it, but only if the next start will expect no WAL.
func (f *File) closeWriter() error {
	ctx := context.Background()
	defer f.watcher.close()
	if f.watcher.isStarted() && f.pendingSkip == nil && f.writer.Use(ctx, forgetWALID) == nil {
		return f.writer.Close()
	}
	rescueErr := f.rescueWAL(ctx)
	err := f.writer.UseUnguarded(ctx, func(db backend.Conn) error { return sqlConn(db).Raw(skipCheckpointOnClose) })
	return errors.Join(rescueErr, err, f.writer.Close())
}
