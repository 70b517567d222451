package sqlstore

import (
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

	"github.com/cespare/xxhash/v2"
)

// files notices when another program deletes, replaces or overwrites the database or its WAL. SQLite would go on
// writing to the files that it has open, which the next start does not see. Its methods do nothing on nil.
type files struct {
	path   string // of the database, without links
	logger *slog.Logger
	// database and wal are the files that SQLite has open.
	database, wal fs.FileInfo
	lost          atomic.Pointer[lostFile]
	noticed       chan struct{} // closed when lost is set

	// These are as the writer left the files, and belong to whoever has its connection.
	lastDatabase, lastWAL fs.FileInfo
	lastStart             uint64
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

// watch starts from the files as they are now.
func (f *files) watch() (err error) {
	if f.database, err = os.Stat(f.path); err != nil {
		return err
	}
	if f.wal, err = os.Stat(f.path + "-wal"); err != nil {
		return err
	}
	f.lastDatabase, f.lastWAL = f.database, f.wal
	f.lastStart, err = hashOfStart(f.path)
	return err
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
	if f == nil || f.wal == nil {
		return nil
	}
	_, _, err := f.stat()
	return err
}

func (f *files) stat() (database, wal fs.FileInfo, err error) {
	if lost := f.lost.Load(); lost != nil {
		return nil, nil, lost
	}
	if database, err = f.statSame(f.path, f.database); err == nil {
		wal, err = f.statSame(f.path+"-wal", f.wal)
	}
	return database, wal, err
}

func (f *files) statSame(path string, open fs.FileInfo) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, open) {
		return nil, f.lose(lostFile{path: path})
	}
	return info, err
}

// guard is around all that the writer does. Its work succeeds only if the files are the right ones both before and after.
func (f *files) guard(db session, work func(session) error) error {
	if err := f.checkUntouched(db); err != nil {
		return err
	}
	workErr := work(db)
	database, wal, err := f.stat()
	if err == nil && isModified(f.lastDatabase, database) {
		f.lastStart, err = hashOfStart(f.path)
	}
	if err != nil {
		return err
	}
	f.lastDatabase, f.lastWAL = database, wal
	return workErr
}

func isModified(before, now fs.FileInfo) bool {
	return before.Size() != now.Size() || !before.ModTime().Equal(now.ModTime())
}

// checkUntouched also finds a file that was written in place, as by cp. A new time alone, as from touch, is no harm.
func (f *files) checkUntouched(db session) error {
	database, wal, err := f.stat()
	if err != nil {
		return err
	}
	if isModified(f.lastDatabase, database) {
		if start, err := hashOfStart(f.path); err != nil {
			return err
		} else if start != f.lastStart || database.Size() != f.lastDatabase.Size() {
			return f.lose(lostFile{f.path, true})
		}
	}
	if isModified(f.lastWAL, wal) && (wal.Size() != f.lastWAL.Size() || !f.wouldStartAtHead(db)) {
		return f.lose(lostFile{f.path + "-wal", true})
	}
	return nil
}

// hashOfStart covers the root pages of all tables, of which every commit changes one.
func hashOfStart(path string) (uint64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	start, err := io.ReadAll(io.LimitReader(file, 32*pageSize))
	return xxhash.Sum64(start), errors.Join(err, file.Close())
}

// wouldStartAtHead reads the files as the next start would.
func (f *files) wouldStartAtHead(db session) bool {
	ctx := context.Background()
	next, err := openReader(ctx, f.path, withWAL)
	if err != nil {
		return false
	}
	found, err := next.position(ctx)
	kept, keptErr := db.history()
	return errors.Join(err, keptErr, next.close()) == nil && found.Revision == kept.head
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
	if present, err := os.Stat(f.path); err != nil || !os.SameFile(present, f.database) {
		return nil //nolint:nilerr // the database is lost too, which has been logged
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
	if s.files == nil || s.files.wal != nil && s.writer.use(ctx, releaseWAL) == nil {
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
