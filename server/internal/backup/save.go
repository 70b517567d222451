package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// draftMark follows a backup's name in that of the file it is written to.
const draftMark = ".partial-"

// Save writes a backup of a data directory to file, and changes nothing in the directory.
func Save(ctx context.Context, dataDir string, key KeyChoice, file string, now time.Time, progress Progress) (header Header, err error) {
	err = withDirectory(dataDir, func(dir *datadir.Dir) error {
		path, err := resolveTarget(dir, file)
		if err != nil {
			return err
		}
		return withDatabase(ctx, dir, func(db database) error {
			keys, err := readKeys(dir, key)
			if err == nil {
				header, err = writeFile(ctx, source{dir, db, key}, path, Header{TakenAt: now.UnixMicro(), Keys: keys}, progress)
			}
			return err
		})
	})
	return header, err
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
	case dir.Uses(path):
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

// readKeys refuses damaged keys, which would make a backup that cannot be restored.
func readKeys(dir *datadir.Dir, key KeyChoice) (keys map[string][]byte, err error) {
	if err := credentials.Check(dir); err != nil {
		return nil, err
	}
	keys = map[string][]byte{}
	for _, name := range datadir.KeyFiles() {
		if keys[name], err = dir.Read(name); err != nil {
			return nil, err
		}
	}
	if key.LeaveOut {
		return keys, nil
	}
	return keys, addEncryptionKey(dir, keys)
}

// source is what a backup is taken of.
type source struct {
	dir *datadir.Dir
	db  database
	key KeyChoice
}

// writeFile leaves at path either what was there or a whole backup.
func writeFile(ctx context.Context, from source, path string, header Header, progress Progress) (Header, error) {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+draftMark)
	if err != nil {
		return Header{}, err
	}
	if err = from.dir.HandOver(draft.Name()); err == nil {
		header, err = encode(draft, header, func(sink sqlstore.Sink) error {
			return from.db.Export(ctx, &provingSink{Sink: sink, source: from})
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
