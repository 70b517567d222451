package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A replacement is put together in stagingDir. Renaming that to committedDir is the commit: a power cut before it leaves
// the old data, and after it Recover completes the swap. Both hold the directories newFilesDir and oldFilesDir.
const (
	stagingDir    = "restore.new"
	committedDir  = "restore.ready"
	newFilesDir   = "in"
	oldFilesDir   = "out"
	oldDataPrefix = "before-restore-"
)

// dataFiles are replaced together. An old WAL beside a new database, for example, would damage it.
func dataFiles() []string {
	return append(KeyFiles(), EncryptionKey, Database, Database+"-wal", Database+"-shm", Database+"-journal")
}

// HasData reports whether there is a database or a key, or a part of one.
func (d *Dir) HasData() bool { return slices.ContainsFunc(dataFiles(), d.Has) }

// ClusterFiles names the files of a cluster that exist, other than its encryption key.
func (d *Dir) ClusterFiles() []string {
	return slices.DeleteFunc(append(dataFiles(), Served, committedDir), func(name string) bool {
		return name == EncryptionKey || !d.Has(name)
	})
}

// IsHalfReplaced reports whether old and new files may be mixed. They stay so until Recover is called.
func (d *Dir) IsHalfReplaced() bool { return d.Has(committedDir) }

// Replace swaps the database and the keys, all or none, for the synced files that fill makes in an empty directory.
// It returns the directory to which the old ones have moved, or "" if there were none. Call Recover first.
func (d *Dir) Replace(fill func(*Dir) error) (oldDataDir string, err error) {
	if err := d.stage(fill); err != nil {
		return "", errors.Join(err, os.RemoveAll(d.Path(stagingDir)))
	}
	if err := d.move(d.Path(stagingDir), d.Path(committedDir)); err != nil {
		return "", err
	}
	return d.finish()
}

// OldDataDirs returns the paths of the directories to which Replace has moved old files.
func (d *Dir) OldDataDirs() (paths []string) {
	entries, _ := os.ReadDir(d.Path("")) // it is open
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), oldDataPrefix) {
			paths = append(paths, d.Path(entry.Name()))
		}
	}
	return paths
}

// Recover finishes or drops a Replace that was interrupted. It needs no free space to speak of.
func (d *Dir) Recover() error {
	_ = os.RemoveAll(d.Path(stagingDir)) // it is in the way of nothing but the next Replace, which will say so
	if !d.IsHalfReplaced() {
		return nil
	}
	// A process that was killed may not have synced its last step.
	if err := errors.Join(d.handle.Sync(), Sync(d.Path(committedDir))); err != nil {
		return err
	}
	_, err := d.finish()
	return err
}

func (d *Dir) stage(fill func(*Dir) error) error {
	in := filepath.Join(d.Path(stagingDir), newFilesDir)
	// Each changes owner while it is empty, so that the data directory's owner can remove whatever an interruption leaves.
	for _, path := range []string{d.Path(stagingDir), in, filepath.Join(d.Path(stagingDir), oldFilesDir)} {
		if err := os.Mkdir(path, 0o700); err != nil {
			return err
		}
		if err := errors.Join(d.ChownToOwner(path), Sync(path)); err != nil {
			return err
		}
	}
	staged, err := Open(in)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(staged), staged.Unlock()); err != nil {
		return err
	}
	names, err := namesIn(in)
	for _, name := range names {
		err = errors.Join(err, d.ChownToOwner(filepath.Join(in, name)))
	}
	return errors.Join(err, Sync(in), Sync(d.Path(stagingDir)))
}

// finish can be repeated from any point. No file moves in until oldFilesDir has been renamed, and none moves out after that.
func (d *Dir) finish() (oldDataDir string, err error) {
	in, out := filepath.Join(d.Path(committedDir), newFilesDir), filepath.Join(d.Path(committedDir), oldFilesDir)
	newFiles, err := namesIn(in)
	if err != nil {
		return "", err
	}
	if d.Has(filepath.Join(committedDir, oldFilesDir)) {
		if oldDataDir, err = d.moveOldFiles(append(dataFiles(), newFiles...), out); err != nil {
			return "", err
		}
	}
	for _, name := range newFiles {
		if err := d.move(filepath.Join(in, name), d.Path(name)); err != nil {
			return "", err
		}
	}
	return oldDataDir, errors.Join(os.RemoveAll(d.Path(committedDir)), d.handle.Sync())
}

func (d *Dir) moveOldFiles(names []string, out string) (oldDataDir string, err error) {
	for _, name := range names {
		if !d.Has(name) {
			continue
		}
		if err := d.move(d.Path(name), filepath.Join(out, name)); err != nil {
			return "", err
		}
	}
	moved, err := namesIn(out)
	if err != nil {
		return "", err
	}
	if len(moved) == 0 {
		return "", errors.Join(os.Remove(out), Sync(d.Path(committedDir)))
	}
	for n := 1; ; n++ {
		oldDataDir = d.Path(oldDataPrefix + strconv.Itoa(n))
		if _, err := os.Lstat(oldDataDir); err != nil {
			return oldDataDir, d.move(out, oldDataDir)
		}
	}
}

// move is a rename that is durable before the next one starts.
func (d *Dir) move(from, to string) error {
	if err := d.rename(from, to); err != nil {
		return err
	}
	return errors.Join(Sync(filepath.Dir(to)), Sync(filepath.Dir(from)))
}

// namesIn returns no names, and no error, for a directory that does not exist.
func namesIn(path string) (names []string, err error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
