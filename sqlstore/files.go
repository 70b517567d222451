package sqlstore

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
)

// files notices when another program deletes, replaces or overwrites the database or its WAL. SQLite would go on
// writing to the files that it has open, which the next start does not see. Its methods do nothing on nil.
type files struct {
	path   string // of the database, without links
	logger *slog.Logger
	// database and wal are set once the store has started.
	database, wal watchedFile
	frames        frameCounter
	lost          atomic.Pointer[lostFile]
	noticed       chan struct{} // closed when lost is set
}

// watchedFile is one that SQLite has open.
type watchedFile struct {
	*os.File
	inode inode
	// The size, and a sample that each of our own writes changes, show a write in place, as by cp. They belong to whoever has
	// the writer's connection. The modification time would do as well, but asking for it makes the next sync a third slower.
	size           int64
	sampleOffset   int64
	sample, buffer []byte
}

func (w *watchedFile) open(path string, sampleBytes int) (err error) {
	if w.File, err = os.Open(path); err == nil {
		w.inode, w.size, err = statWithoutTimes(path)
	}
	w.buffer = make([]byte, sampleBytes)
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

func (l *lostFile) Unwrap() error { return ErrFileLost }

// Error names no directory, since it is shown to clients.
func (l *lostFile) Error() string {
	how := "deleted or replaced"
	if l.isOverwritten {
		how = "overwritten"
	}
	return fmt.Sprintf("%s was %s while the server was running", filepath.Base(l.path), how)
}

// watch starts from the files as they are now. The samples are the page with the newest revision, and the last frame's header.
func (f *files) watch(db session) error {
	var page int64
	if err := db.row(`SELECT rootpage FROM sqlite_schema WHERE name = 'sqlite_sequence'`).Scan(&page); err != nil {
		return err
	}
	f.database.sampleOffset = (page - 1) * pageSize
	if err := errors.Join(db.conn.Raw(f.frames.open), f.database.open(f.path, pageSize), f.wal.open(f.path+"-wal", frameHeaderBytes)); err != nil {
		return err
	}
	return f.remember()
}

func (f *files) isWatching() bool { return f != nil && f.wal.File != nil }

func (f *files) close() {
	if f != nil {
		f.frames.close()
		_, _ = f.database.Close(), f.wal.Close() // they were only read, if they were opened at all
	}
}

func (f *files) lose(lost lostFile) error {
	if f.lost.CompareAndSwap(nil, &lost) {
		f.logger.Error("no more writes are taken: save what the server holds with `coracle backup`, and then restart it",
			"file", lost.path, "error", &lost)
		close(f.noticed)
	}
	return f.lost.Load()
}

// check fails once either name leads to another file, or to none. It never waits for the disk.
func (f *files) check() error {
	if !f.isWatching() {
		return nil
	}
	_, err := f.sizeOf(&f.database)
	if err == nil {
		_, err = f.sizeOf(&f.wal)
	}
	return err
}

func (f *files) sizeOf(w *watchedFile) (int64, error) {
	if lost := f.lost.Load(); lost != nil {
		return 0, lost
	}
	found, size, err := statWithoutTimes(w.Name())
	if errors.Is(err, fs.ErrNotExist) || err == nil && found != w.inode {
		return 0, f.lose(lostFile{path: w.Name()})
	}
	return size, err
}

// guard is around all that the writer does. Its work succeeds only if the files are the right ones both before and after.
func (f *files) guard(db session, work func(session) error) error {
	for _, w := range [...]*watchedFile{&f.database, &f.wal} {
		size, err := f.sizeOf(w)
		if err != nil {
			return err
		}
		if w.sample == nil {
			continue
		}
		if sample, err := w.readSample(); err != nil {
			return err
		} else if size != w.size || !bytes.Equal(sample, w.sample) {
			return f.lose(lostFile{path: w.Name(), isOverwritten: true})
		}
	}
	workErr := work(db)
	// Any other failure to look is no reason to deny a commit that has happened.
	if err := f.remember(); errors.Is(err, ErrFileLost) {
		return err
	} else if err != nil {
		f.database.sample, f.wal.sample = nil, nil
	}
	return workErr
}

// remember notes how the writer has left the files.
func (f *files) remember() error {
	for _, w := range [...]*watchedFile{&f.database, &f.wal} {
		size, err := f.sizeOf(w)
		if w.size = size; err != nil {
			return err
		}
	}
	frames, err := f.frames.count()
	if err != nil {
		return err
	}
	f.wal.sampleOffset = walHeaderBytes + max(frames-1, 0)*frameBytes
	for _, w := range [...]*watchedFile{&f.database, &f.wal} {
		sample, err := w.readSample()
		if err != nil {
			return err
		}
		w.sample = append(w.sample[:0], sample...)
	}
	return nil
}

// watchFilesLoop notices the loss of a file while nobody writes, until ctx ends.
func (s *Store) watchFilesLoop(ctx context.Context) {
	ticker := time.NewTicker(trimInterval) // so that it wakes together with the pools' loops
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_ = s.writer.use(ctx, func(session) error { return nil }) // the guard reports it
		case <-s.files.noticed:
			if err := s.rescueWAL(ctx); err != nil && ctx.Err() == nil {
				s.options.Logger.Error("saving the commits in the lost WAL failed", "error", err)
			}
			return
		}
	}
}

// rescueWAL moves the commits of a WAL that has lost its name into the database, if that is still in its place.
func (s *Store) rescueWAL(ctx context.Context) error {
	f := s.files
	if lost := f.lost.Load(); lost == nil || lost.isOverwritten {
		return nil
	}
	if present, _, err := statWithoutTimes(f.path); err != nil || present != f.database.inode {
		return nil // the database is lost too, which has been logged
	}
	// The next start would replay whatever has taken the WAL's name over newer pages.
	if err := os.Rename(f.path+"-wal", f.path+"-wal.replaced"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := syncPath(filepath.Dir(f.path)); err != nil {
		return err
	}
	db, err := s.writer.borrow(ctx)
	if err != nil {
		return err
	}
	defer s.writer.put(db)
	return errors.Join(releaseWAL(db), rewindWAL(db))
}

// closeWriter lets SQLite fold the WAL into the database and delete it, but only if the next start will expect no WAL.
func (s *Store) closeWriter() error {
	ctx := context.Background()
	defer s.files.close()
	if s.files == nil || s.files.isWatching() && s.skipDue == nil && s.writer.use(ctx, releaseWAL) == nil {
		return s.writer.close()
	}
	err := s.rescueWAL(ctx)
	db, borrowErr := s.writer.borrow(ctx)
	if borrowErr == nil {
		borrowErr = db.conn.Raw(skipCheckpointOnClose)
		s.writer.put(db)
	}
	return errors.Join(err, borrowErr, s.writer.close())
}
