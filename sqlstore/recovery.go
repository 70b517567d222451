package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// damagedWALSuffix names the copy of a damaged WAL until the revisions have been moved ahead.
// So a power cut during the recovery cannot hide the loss.
const damagedWALSuffix = "-wal.damaged"

// origin is what the files show of how they came to be as they are.
type origin struct {
	// isCopy is set if these are not the files that the last server wrote. That server may have gone on since.
	isCopy bool
	// mayBeTorn is set if they may have been copied while in use, and so at different moments.
	mayBeTorn bool
	// loss tells of acknowledged commits that are gone.
	loss error
	// hasDamagedWAL is set if a damaged WAL is the cause of the loss.
	hasDamagedWAL bool
	// hasSpentWAL is set for a damaged WAL whose commits are all in the database. Replaying only its start would undo the others.
	hasSpentWAL bool
}

// inspectWAL decides whether the WAL may be replayed.
func inspectWAL(ctx context.Context, path string) (o origin, droppedThrough int64, err error) {
	if droppedThrough, err = newestDroppedRevision(path + "-wal"); err != nil || droppedThrough == 0 {
		return o, 0, err
	}
	if o.hasSpentWAL = revisionWithoutWAL(ctx, path) >= droppedThrough; o.hasSpentWAL {
		return o, 0, nil
	}
	o.hasDamagedWAL = true
	return o, droppedThrough, nil
}

// revisionWithoutWAL is zero if the database cannot be read by itself, as after a checkpoint that was cut short.
func revisionWithoutWAL(ctx context.Context, path string) int64 {
	alone, err := openReader(ctx, path, withoutWAL)
	if err != nil {
		return 0
	}
	at, err := alone.position(ctx)
	if errors.Join(err, alone.close()) != nil {
		return 0
	}
	return at.Revision
}

// inspect compares the files with what the database says of them.
func (o *origin) inspect(db session, path string, droppedThrough int64) error {
	var recordedFile, recordedWAL string
	hasIDs, err := db.hasColumn("state", "file_id")
	if hasIDs {
		err = db.row(`SELECT file_id, wal_id FROM state`).Scan(&recordedFile, &recordedWAL)
	}
	if err != nil {
		return err
	}
	kept, err := db.history()
	if err != nil {
		return err
	}
	earlier, err := newestDroppedRevision(path + damagedWALSuffix)
	if err != nil {
		return err
	}
	presentWAL := fileID(path + "-wal")
	switch droppedThrough = max(droppedThrough, earlier); {
	case droppedThrough > kept.head:
		o.loss = damage(fmt.Sprintf("%s-wal has a bad frame before its end, so the writes of revisions %d to %d are lost",
			path, kept.head+1, droppedThrough))
	case recordedWAL != "" && presentWAL == "":
		o.loss = damage(fmt.Sprintf("%s-wal is missing, though the server did not stop cleanly, so any writes after revision %d are lost",
			path, kept.head))
	}
	o.isCopy = recordedFile != "" && recordedFile != databaseID(path) || recordedWAL != "" && recordedWAL != presentWAL
	o.mayBeTorn = o.loss != nil || o.hasSpentWAL || o.isCopy && (recordedWAL != "" || hasWAL(path)) || recordedFile == "" && hasWAL(path)
	return nil //nolint:nilerr // a loss is a finding, and no failure to look
}

// prepareFiles runs before anything writes to the database. It refuses one whose files do not belong together.
func prepareFiles(ctx context.Context, path string) (origin, error) {
	// A connection that can write checkpoints when it closes, which must not happen to a damaged or a newer database.
	db, err := OpenReadOnly(ctx, path)
	if err != nil {
		return origin{}, err
	}
	o := db.origin
	if o.mayBeTorn {
		var rows rowsReport
		if rows, err = db.reader.reportOnRows(ctx, nil); err == nil {
			err = db.reader.checkStructure(ctx, rows.damaged)
		}
		if err != nil && o.isCopy {
			err = fmt.Errorf("the files are copies, and may have been made while a server was writing to them: %w", err)
		}
		if err != nil {
			err = errors.Join(o.loss, err)
		}
	}
	switch err = errors.Join(err, db.Close()); {
	case err != nil:
	case o.hasSpentWAL:
		err = errors.Join(os.Truncate(path+"-wal", 0), syncPath(path+"-wal"))
	case o.hasDamagedWAL && fileID(path+damagedWALSuffix) == "":
		err = copyFile(path+"-wal", path+damagedWALSuffix)
	}
	return o, err
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	draft, err := os.OpenFile(to+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, source)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft.Name(), to), syncPath(filepath.Dir(to)))
}

// skipUsedRevisions is for a database that may have gone back in time. It moves the revisions past any that clients have seen,
// so that those list again. A full disk must not stop the start, so it may leave that to the first write.
func (s *Store) skipUsedRevisions(ctx context.Context, o origin) error {
	if o.loss == nil && !o.isCopy && s.skipDue == nil && fileID(s.files.path+damagedWALSuffix) == "" {
		return nil
	}
	_, err := s.skipAhead(ctx, o.loss)
	if !errors.Is(err, ErrNoRoom) {
		s.skipDue = nil
		return err
	}
	if s.skipDue = &o; o.loss != nil {
		s.options.Logger.Error(lostWritesMessage, "database", s.options.Path, "cause", o.loss.Error())
	}
	return nil
}

// skipIfDue comes before each batch, so that no revision is given out twice.
func (s *Store) skipIfDue(ctx context.Context) error {
	if s.skipDue == nil {
		return nil
	}
	head, err := s.skipAhead(ctx, s.skipDue.loss)
	if head != 0 { // even if the checkpoint has failed
		s.noteSkipped(head, s.garbage.Load())
	}
	if err != nil {
		return err
	}
	s.skipDue = nil
	return s.recordFiles(ctx)
}

const lostWritesMessage = "acknowledged writes have been lost; repeat any revocation among them"

// skipAhead returns the new newest revision once that is committed. The random part keeps two copies of one database apart.
func (s *Store) skipAhead(ctx context.Context, loss error) (next int64, err error) {
	const leastGap, spread = 1 << 32, 1 << 36
	err = s.transact(ctx, func(db session) error {
		at, _, err := db.position()
		if next = max(at.Revision, at.Reserved) + leastGap + rand.Int64N(spread); err != nil {
			return err
		}
		return db.skipTo(next)
	})
	if err != nil {
		return 0, err
	}
	if err := s.checkpoint(ctx); err != nil {
		return next, err
	}
	details := []any{"database", s.options.Path, "nextRevision", next + 1}
	if loss != nil {
		details = append(details, "cause", loss.Error())
	}
	keptAs := fmt.Sprintf("%s%s-%d", s.files.path, damagedWALSuffix, next)
	if err := os.Rename(s.files.path+damagedWALSuffix, keptAs); err == nil {
		details = append(details, "copy", keptAs)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return next, err
	} else if loss == nil {
		return next, nil
	}
	s.options.Logger.Error(lostWritesMessage, details...)
	return next, nil
}

// markerSuffix names an empty file that is never written. A directory that is copied back over the original
// goes into the same files, and only this one's change time can show it.
const markerSuffix = "-marker"

// databaseID tells a database from its copies.
func databaseID(path string) string {
	return fileID(path) + changeTime(path+markerSuffix)
}

func createMarker(path string) error {
	marker, err := os.OpenFile(path+markerSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(marker.Sync(), marker.Close(), syncPath(filepath.Dir(path)))
}

// recordFiles notes which files are the database's. It goes into the file itself, where it outlasts the loss of the WAL.
func (s *Store) recordFiles(ctx context.Context) error {
	if s.skipDue != nil {
		return nil // the next start must still see that these are copies
	}
	if err := createMarker(s.files.path); err != nil && !s.reserve.isOutOfSpace(err) {
		return err
	}
	err := s.writer.transact(ctx, func(db session) error {
		return db.send(`UPDATE state SET file_id = ?, wal_id = ?`, databaseID(s.files.path), fileID(s.files.path+"-wal"))
	})
	if err == nil {
		err = s.writer.use(ctx, rewindWAL)
	}
	if s.reserve.isOutOfSpace(err) {
		return nil // a full disk must not stop the start
	}
	return err
}

// releaseWAL notes that the database needs its WAL no longer.
func releaseWAL(db session) error {
	return db.transact(func(db session) error { return db.send(`UPDATE state SET wal_id = '' WHERE wal_id <> ''`) })
}
