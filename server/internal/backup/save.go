package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// Save writes a backup of a data directory to file, and changes nothing in the directory.
func Save(
	ctx context.Context, dataDir string, key KeyOptions, file string, now time.Time, progress format.Progress,
) (saved format.Header, err error) {
	err = withDirectory(dataDir, func(dir *datadir.Dir) error {
		path, err := resolveTarget(dir, file)
		if err != nil {
			return err
		}
		return withDatabase(ctx, dir, func(db database) error {
			saved, err = source{dir, db, directoryKeys{dir, key}}.save(ctx, path, now, progress)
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
	case isOtherFile(path):
		return "", fmt.Errorf("%s is there already, and is not a backup: remove it, or choose another name", file)
	}
	return path, nil
}

// isOtherFile reports whether there is a file at path that is neither empty nor a backup.
func isOtherFile(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return false
	}
	_, err = format.ReadHeader(path)
	return err != nil
}

// source is what a backup is taken of.
type source struct {
	dir  *datadir.Dir // nil for a datastore
	db   database
	keys keySource
}

// save leaves at path either what was there or a whole backup.
func (from source) save(ctx context.Context, path string, now time.Time, progress format.Progress) (format.Header, error) {
	header, err := from.keys.header(ctx)
	if err != nil {
		return format.Header{}, err
	}
	return from.write(ctx, path, header, now, progress)
}

// write is save with a header that has the keys already.
func (from source) write(
	ctx context.Context, path string, header format.Header, now time.Time, progress format.Progress,
) (format.Header, error) {
	header.TakenAt = now.UnixMicro()
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+format.TempInfix)
	if err != nil {
		return format.Header{}, err
	}
	header, err = from.writeSynced(ctx, temp, header, progress)
	if err := errors.Join(err, temp.Close()); err != nil {
		return format.Header{}, errors.Join(err, os.Remove(temp.Name()))
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return format.Header{}, errors.Join(err, os.Remove(temp.Name()))
	}
	return header, datadir.Sync(filepath.Dir(path))
}

func (from source) writeSynced(ctx context.Context, file *os.File, header format.Header, progress format.Progress) (format.Header, error) {
	if from.dir != nil {
		if err := from.dir.ChownToOwner(file.Name()); err != nil {
			return format.Header{}, err
		}
	}
	export := func(sink sqlstore.Sink) error {
		return from.db.Export(ctx, &verifyingSink{Sink: sink, keys: from.keys})
	}
	header, err := format.Write(file, header, export, progress)
	if err != nil {
		return format.Header{}, err
	}
	return header, file.Sync()
}
