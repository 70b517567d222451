package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// draftMark follows a backup's name in that of the file it is written to.
const draftMark = ".partial-"

// Save writes a backup of a data directory to file, and changes nothing in the directory.
func Save(ctx context.Context, dataDir string, key KeyChoice, file string, now time.Time, progress Progress) (saved Saved, err error) {
	err = withDirectory(dataDir, func(dir *datadir.Dir) error {
		path, err := resolveTarget(dir, file)
		if err != nil {
			return err
		}
		return withDatabase(ctx, dir, func(db database) error {
			saved.Header, err = source{dir, db, ownKeys{dir, key}}.save(ctx, path, now, progress)
			return err
		})
	})
	return saved, err
}

// resolveTarget follows links, and refuses a file that a backup must not replace.
func resolveTarget(dir *datadir.Dir, file string) (string, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() || file == "-" {
		return "", fmt.Errorf("%s is not a regular file: name the file to write", file)
	}
	path, err := filepath.EvalSymlinks(file)
	if errors.Is(err, fs.ErrNotExist) {
		parent, name := filepath.Split(file)
		path, err = filepath.EvalSymlinks(parent + ".")
		path = filepath.Join(path, name)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("%s cannot be written: %w", file, err)
	case dir != nil && dir.Uses(path):
		return "", fmt.Errorf("%s is one of the data directory's own files: choose another name", file)
	case holdsSomethingElse(path):
		return "", fmt.Errorf("%s is there already, and is not a backup: remove it, or choose another name", file)
	}
	return path, nil
}

func holdsSomethingElse(path string) bool {
	info, err := os.Stat(path)
	_, isBackup := headerOf(path)
	return err == nil && info.Size() > 0 && !isBackup
}

// source is what a backup is taken of.
type source struct {
	dir  *datadir.Dir // nil for a datastore
	db   database
	keys keeper
}

// save leaves at path either what was there or a whole backup.
func (from source) save(ctx context.Context, path string, now time.Time, progress Progress) (Header, error) {
	header, err := from.keys.header(ctx)
	if err != nil {
		return Header{}, err
	}
	return from.write(ctx, path, header, now, progress)
}

// write is save with a header that has the keys already.
func (from source) write(ctx context.Context, path string, header Header, now time.Time, progress Progress) (Header, error) {
	header.TakenAt = now.UnixMicro()
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+draftMark)
	if err != nil {
		return Header{}, err
	}
	if from.dir != nil {
		err = from.dir.HandOver(draft.Name())
	}
	if err == nil {
		header, err = encode(draft, header, func(sink sqlstore.Sink) error {
			return from.db.Export(ctx, &provingSink{Sink: sink, keys: from.keys})
		}, progress)
	}
	if err == nil {
		err = draft.Sync()
	}
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return Header{}, errors.Join(err, os.Remove(draft.Name()))
	}
	return header, datadir.Sync(filepath.Dir(path))
}
