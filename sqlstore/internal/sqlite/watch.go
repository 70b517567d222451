package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// fileWatcher notices when another program deletes, replaces or overwrites the database or its WAL.
// SQLite would go on writing to the files that it has open, which the next start does not see.
type fileWatcher struct {
	path   string // of the database, without links
	logger *slog.Logger
	// database, wal and frames are set by start.
	database, wal watchedFile
	frames        frameCounter
	lost          atomic.Pointer[lostFile]
	noticed       chan struct{} // closed when lost is set
}

func newFileWatcher(path string, logger *slog.Logger) *fileWatcher {
	return &fileWatcher{path: path, logger: logger, noticed: make(chan struct{})}
}

// watchedFile is one that SQLite has open.
type watchedFile struct {
	*os.File
	inode inode
	// The size, and a sample that each of our own writes changes, show a write in place, as by cp. Use them only while holding
	// the writer's connection. The modification time would do as well, but see statWithoutTimes.
	size           int64
	sampleOffset   int64
	sample, buffer []byte
}

func (w *watchedFile) open(path string, sampleBytes int) (err error) {
	w.buffer = make([]byte, sampleBytes)
	if w.File, err = os.Open(path); err != nil {
		return err
	}
	w.inode, w.size, err = statWithoutTimes(path)
	return err
}

func (w *watchedFile) readSample() ([]byte, error) {
	n, err := w.ReadAt(w.buffer, w.sampleOffset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return w.buffer[:n], err
}

// lostFile is the reason why a store takes no more writes.
type lostFile struct {
	path string
	// isOverwritten is set if the content has changed. Otherwise SQLite still has the whole file open.
	isOverwritten bool
}

func (l *lostFile) Unwrap() error { return backend.ErrFileLost }

// Error names no directory, since it is shown to clients.
func (l *lostFile) Error() string {
	how := "deleted or replaced"
	if l.isOverwritten {
		how = "overwritten"
	}
	return fmt.Sprintf("%s was %s while the server was running", filepath.Base(l.path), how)
}

// start takes the files as they are now. The samples are the page with the newest revision, and the header of the last frame.
func (w *fileWatcher) start(db backend.Conn) error {
	var page int64
	if err := db.Row(`SELECT rootpage FROM sqlite_schema WHERE name = 'sqlite_sequence'`).Scan(&page); err != nil {
		return err
	}
	w.database.sampleOffset = (page - 1) * pageSize
	err := errors.Join(sqlConn(db).Raw(w.frames.open), w.database.open(w.path, pageSize), w.wal.open(w.path+"-wal", frameHeaderBytes))
	if err != nil {
		return err
	}
	return w.takeSamples()
}

func (w *fileWatcher) isStarted() bool { return w.wal.File != nil }

func (w *fileWatcher) files() [2]*watchedFile { return [...]*watchedFile{&w.database, &w.wal} }

func (w *fileWatcher) close() {
	w.frames.close()
	_, _ = w.database.Close(), w.wal.Close() // they were only read, if they were opened at all
}

// markLost returns the first loss, which is the only one that is logged.
func (w *fileWatcher) markLost(lost lostFile) error {
	if w.lost.CompareAndSwap(nil, &lost) {
		w.logger.Error("no more writes are taken: save what the server holds with `coracle backup`, and then restart it",
			"file", lost.path, "error", &lost)
		close(w.noticed)
	}
	return w.lost.Load()
}

// check fails once either name leads to another file, or to none. It never waits for the disk.
func (w *fileWatcher) check() error {
	for _, file := range w.files() {
		if _, err := w.checkedSize(file); err != nil {
			return err
		}
	}
	return nil
}

// checkedSize fails if the file's name no longer leads to it.
func (w *fileWatcher) checkedSize(file *watchedFile) (int64, error) {
	if lost := w.lost.Load(); lost != nil {
		return 0, lost
	}
	found, size, err := statWithoutTimes(file.Name())
	if errors.Is(err, fs.ErrNotExist) || err == nil && found != file.inode {
		return 0, w.markLost(lostFile{path: file.Name()})
	}
	return size, err
}

// guard wraps all that the writer does. The work succeeds only if the files are the right ones both before and after it.
func (w *fileWatcher) guard(db backend.Conn, work func(backend.Conn) error) error {
	if err := w.compareSamples(); err != nil {
		return err
	}
	workErr := work(db)
	switch err := w.takeSamples(); {
	case errors.Is(err, backend.ErrFileLost):
		return err
	case err != nil: // a failure to look is no reason to deny a commit that has happened
		w.database.sample, w.wal.sample = nil, nil
	}
	return workErr
}

// compareSamples fails unless the files are as the writer has left them.
func (w *fileWatcher) compareSamples() error {
	for _, file := range w.files() {
		size, err := w.checkedSize(file)
		if err != nil {
			return err
		}
		if file.sample == nil {
			continue
		}
		sample, err := file.readSample()
		if err != nil {
			return err
		}
		if size != file.size || !bytes.Equal(sample, file.sample) {
			return w.markLost(lostFile{path: file.Name(), isOverwritten: true})
		}
	}
	return nil
}

// takeSamples records how the writer has left the files.
func (w *fileWatcher) takeSamples() (err error) {
	for _, file := range w.files() {
		if file.size, err = w.checkedSize(file); err != nil {
			return err
		}
	}
	frames, err := w.frames.count()
	if err != nil {
		return err
	}
	w.wal.sampleOffset = walHeaderBytes + max(frames-1, 0)*frameBytes
	for _, file := range w.files() {
		sample, err := file.readSample()
		if err != nil {
			return err
		}
		file.sample = append(file.sample[:0], sample...)
	}
	return nil
}

// watchWhileIdle notices the loss of a file while nobody writes. It returns after a loss, or when ctx ends.
func (f *File) watchWhileIdle(ctx context.Context) {
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_ = f.writer.Use(ctx, func(backend.Conn) error { return nil }) // the guard logs a loss
		case <-f.watcher.noticed:
			if err := f.rescueWAL(ctx); err != nil && ctx.Err() == nil {
				f.options.Logger.Error("saving the commits in the lost WAL failed", "error", err)
			}
			return
		}
	}
}

// rescueWAL moves the commits of a WAL that was deleted or replaced into the database, if that is still in its place.
func (f *File) rescueWAL(ctx context.Context) error {
	if lost := f.watcher.lost.Load(); lost == nil || lost.isOverwritten {
		return nil
	}
	if present, _, err := statWithoutTimes(f.path); err != nil || present != f.watcher.database.inode {
		return nil //nolint:nilerr // the database is lost too, which has been logged
	}
	// The next start would replay whatever has taken the WAL's name over newer pages.
	if err := os.Rename(f.path+"-wal", f.path+"-wal.replaced"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := syncPath(filepath.Dir(f.path)); err != nil {
		return err
	}
	return f.writer.UseUnguarded(ctx, func(db backend.Conn) error { return errors.Join(forgetWALID(db), restartWAL(db)) })
}
