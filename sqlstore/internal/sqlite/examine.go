package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// damagedWALSuffix names the copy of a damaged WAL until the revisions have been moved ahead.
// So a power cut during the recovery cannot hide the loss.
const damagedWALSuffix = "-wal.damaged"

// findings are what the files show of what has happened to them since a server last wrote to them.
type findings struct {
	// isCopy is set if these are not the files that the last server wrote. That server may have gone on since.
	isCopy bool
	// mayBeTorn is set if they may have been copied while in use, and so at different moments.
	mayBeTorn bool
	// loss describes the acknowledged commits that are gone, if there are any.
	loss error
	// droppedThrough is the newest revision in the part of a damaged WAL that SQLite will drop, or zero.
	droppedThrough int64
	// hasObsoleteWAL is set for a damaged WAL whose commits are all in the database. Replaying only its start would undo the others.
	hasObsoleteWAL bool
}

// inspectWAL decides whether the WAL may be replayed.
func inspectWAL(ctx context.Context, path string) (findings, error) {
	droppedThrough, err := newestDroppedRevision(path + "-wal")
	if err != nil || droppedThrough == 0 {
		return findings{}, err
	}
	if revisionWithoutWAL(ctx, path) >= droppedThrough {
		return findings{hasObsoleteWAL: true}, nil
	}
	return findings{droppedThrough: droppedThrough}, nil
}

// revisionWithoutWAL is zero if the database cannot be read by itself, as after a checkpoint that was cut short.
func revisionWithoutWAL(ctx context.Context, path string) int64 {
	alone, err := openCheckedPool(ctx, fileURI(path, withoutWAL))
	if err != nil {
		return 0
	}
	at, err := tables.SnapshotPosition(ctx, alone)
	if errors.Join(err, alone.Close()) != nil {
		return 0
	}
	return at.Revision
}

// compareWithRecords compares the files with what the database has recorded of them.
func (found *findings) compareWithRecords(db backend.Conn, path string) error {
	recordedFile, recordedWAL, err := recordedFileIDs(db)
	if err != nil {
		return err
	}
	history, err := tables.ReadHistory(db)
	if err != nil {
		return err
	}
	droppedEarlier, err := newestDroppedRevision(path + damagedWALSuffix)
	if err != nil {
		return err
	}
	presentWAL := fileID(path + "-wal")
	switch droppedThrough := max(found.droppedThrough, droppedEarlier); {
	case droppedThrough > history.Head:
		found.loss = record.Damage(fmt.Sprintf("%s-wal has a bad frame before its end, so the writes of revisions %d to %d are lost",
			path, history.Head+1, droppedThrough))
	case recordedWAL != "" && presentWAL == "":
		found.loss = record.Damage(fmt.Sprintf(
			"%s-wal is missing, though the server did not stop cleanly, so any writes after revision %d are lost", path, history.Head))
	}
	found.isCopy = recordedFile != "" && recordedFile != databaseID(path) || recordedWAL != "" && recordedWAL != presentWAL
	found.mayBeTorn = found.loss != nil || found.hasObsoleteWAL ||
		found.isCopy && (recordedWAL != "" || hasWAL(path)) ||
		recordedFile == "" && hasWAL(path)
	return nil //nolint:nilerr // a loss is a finding, and no failure to look
}

// examineFiles runs before anything writes to the database. It refuses files that do not belong together,
// empties an obsolete WAL, and saves a copy of a damaged one.
func examineFiles(ctx context.Context, path string) (findings, error) {
	// A connection that can write checkpoints when it closes, which must not happen to a damaged or a newer database.
	reader, err := OpenReader(ctx, path)
	if err != nil {
		return findings{}, err
	}
	found := reader.found
	if err := errors.Join(found.checkIfTorn(ctx, reader.Pool), reader.Close()); err != nil {
		return found, err
	}
	switch {
	case found.hasObsoleteWAL:
		return found, errors.Join(os.Truncate(path+"-wal", 0), syncPath(path+"-wal"))
	case found.droppedThrough > 0 && fileID(path+damagedWALSuffix) == "":
		return found, copyDurably(path+"-wal", path+damagedWALSuffix)
	}
	return found, nil
}

func (found *findings) checkIfTorn(ctx context.Context, reader *backend.Pool) error {
	if !found.mayBeTorn {
		return nil
	}
	err := integrity.CheckStructure(ctx, reader)
	if err == nil {
		return nil
	}
	if found.isCopy {
		err = fmt.Errorf("the files are copies, and may have been made while a server was writing to them: %w", err)
	}
	return errors.Join(found.loss, err)
}

func copyDurably(from, to string) error {
	draft := to + ".new"
	if err := copyFile(from, draft, nil); err != nil {
		return err
	}
	if err := syncPath(draft); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, to), syncPath(filepath.Dir(to)))
}

// copyFile overwrites the start of the copy with newStart, which may be empty.
func copyFile(from, to string, newStart []byte) (err error) {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	if _, err := io.Copy(target, source); err != nil {
		return err
	}
	_, err = target.WriteAt(newStart, 0)
	return err
}
