package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// MinRevisionSkip is the least that the revisions move ahead by in a database that may have gone back in time.
const MinRevisionSkip = 1 << 32

const lostWritesMessage = "acknowledged writes have been lost; repeat any revocation among them"

// skipUsedRevisions is for a database that may have gone back in time. It moves the revisions past any that clients have seen,
// so that those list again. A full disk must not stop the start, so it may leave that to the first write.
func (f *File) skipUsedRevisions(ctx context.Context, found findings) error {
	if found.loss == nil && !found.isCopy && f.pendingSkip == nil && fileID(f.path+damagedWALSuffix) == "" {
		return nil
	}
	if _, err := f.skipAhead(ctx, found.loss); !errors.Is(err, backend.ErrNoRoom) {
		f.pendingSkip = nil
		return err
	}
	f.pendingSkip = &found
	if found.loss != nil {
		f.options.Logger.Error(lostWritesMessage, "database", f.name, "cause", found.loss.Error())
	}
	return nil
}

// finishPendingSkip comes before each batch, so that no revision is given out twice.
func (f *File) finishPendingSkip(ctx context.Context) error {
	if f.pendingSkip == nil {
		return nil
	}
	head, err := f.skipAhead(ctx, f.pendingSkip.loss)
	if head != 0 { // even if the checkpoint has failed
		f.options.State.HistoryDropped(head, f.options.State.Garbage.Total())
	}
	if err != nil {
		return err
	}
	f.pendingSkip = nil
	return f.recordFileIDs(ctx)
}

// skipAhead returns the new head once that is committed. It does not use the wall clock, which a board may lack at this point.
// The random part keeps two copies of one database apart.
func (f *File) skipAhead(ctx context.Context, loss error) (head int64, err error) {
	const spread = 1 << 36
	err = f.Transact(ctx, backend.WholeReserve, func(db backend.Conn) error {
		at, err := tables.ReadPosition(db)
		if err != nil {
			return err
		}
		head = max(at.Revision, at.Reserved) + MinRevisionSkip + rand.Int64N(spread)
		return tables.SkipTo(db, head)
	})
	if err != nil {
		return 0, err
	}
	if err := f.checkpoint(ctx); err != nil {
		return head, err
	}
	details := []any{"database", f.name, "nextRevision", head + 1}
	if loss != nil {
		details = append(details, "cause", loss.Error())
	}
	keptAs := fmt.Sprintf("%s%s-%d", f.path, damagedWALSuffix, head)
	switch err := os.Rename(f.path+damagedWALSuffix, keptAs); {
	case err == nil:
		details = append(details, "copy", keptAs)
	case !errors.Is(err, fs.ErrNotExist):
		return head, err
	case loss == nil:
		return head, nil
	}
	f.options.Logger.Error(lostWritesMessage, details...)
	return head, nil
}

// markerSuffix names an empty file that is never written. When a directory is copied back over the original,
// the data goes into the same files, and only the change time of this one can show it.
const markerSuffix = "-marker"

// databaseID tells a database from its copies.
func databaseID(path string) string {
	return fileID(path) + changeTime(path+markerSuffix)
}

func createMarker(path string) error {
	marker, err := os.OpenFile(path+markerSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(marker.Sync(), marker.Close(), syncPath(filepath.Dir(path)))
}

// recordFileIDs records which files are the database's. It checkpoints, so that the record outlasts the loss of the WAL.
func (f *File) recordFileIDs(ctx context.Context) error {
	if f.pendingSkip != nil {
		return nil // the next start must still see that these are copies
	}
	if err := createMarker(f.path); err != nil && !f.reserve.isOutOfSpace(err) {
		return err
	}
	err := f.writer.Use(ctx, func(db backend.Conn) error {
		err := db.Transact(func(db backend.Conn) error {
			return db.Exec(`UPDATE state SET file_id = ?, wal_id = ?`, databaseID(f.path), fileID(f.path+"-wal"))
		})
		if err != nil {
			return err
		}
		return restartWAL(db)
	})
	if f.reserve.isOutOfSpace(err) {
		return nil // a full disk must not stop the start
	}
	return err
}

// recordedFileIDs reads every released format. Either ID may be empty.
func recordedFileIDs(db backend.Conn) (database, wal string, err error) {
	if hasIDs, err := db.HasColumn("state", "file_id"); !hasIDs {
		return "", "", err
	}
	err = db.Row(`SELECT file_id, wal_id FROM state`).Scan(&database, &wal)
	return database, wal, err
}

// forgetWALID records that the database no longer needs its WAL, so that the next start does not miss it.
func forgetWALID(db backend.Conn) error {
	return db.Transact(func(db backend.Conn) error { return db.Exec(`UPDATE state SET wal_id = '' WHERE wal_id <> ''`) })
}
