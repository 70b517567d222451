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

// A replacement is put together in drafted. Renaming that to decided is its commit: before, a power cut leaves
// the old data, and after, Recover moves on to the new. Each has the two directories incoming and outgoing.
const (
	drafted     = "restore.new"
	decided     = "restore.ready"
	incoming    = "in"
	outgoing    = "out"
	asidePrefix = "before-restore-"
)

// dataFiles belong together: none may meet the others of another time.
func dataFiles() []string {
	return append(KeyFiles(), EncryptionKey, Database, Database+"-wal", Database+"-shm", Database+"-journal")
}

// HasData reports whether there is a database or a key, or a part of one.
func (d *Dir) HasData() bool { return slices.ContainsFunc(dataFiles(), d.Has) }

// ClusterFiles names those that are there of a cluster's files, other than its encryption key.
func (d *Dir) ClusterFiles() []string {
	return slices.DeleteFunc(append(dataFiles(), Served, decided), func(name string) bool { return name == EncryptionKey || !d.Has(name) })
}

// IsHalfReplaced reports whether the files are a mixture, until Recover is called.
func (d *Dir) IsHalfReplaced() bool { return d.Has(decided) }

// Replace swaps the database and the keys, all or none, for the synced files that fill makes in an empty directory.
// It returns the directory to which the old ones have moved, or "" if there were none. Call Recover first.
func (d *Dir) Replace(fill func(*Dir) error) (aside string, err error) {
	if err := d.draft(fill); err != nil {
		return "", errors.Join(err, os.RemoveAll(d.Path(drafted)))
	}
	if err := d.move(d.Path(drafted), d.Path(decided)); err != nil {
		return "", err
	}
	return d.finish()
}

// Asides returns the paths of the directories to which Replace has moved old files.
func (d *Dir) Asides() (paths []string) {
	entries, _ := os.ReadDir(d.Path("")) // it is open
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), asidePrefix) {
			paths = append(paths, d.Path(entry.Name()))
		}
	}
	return paths
}

// Recover finishes or drops a Replace that was interrupted. It needs no free space to speak of.
func (d *Dir) Recover() error {
	_ = os.RemoveAll(d.Path(drafted)) // it is in the way of nothing but the next Replace, which will say so
	if !d.IsHalfReplaced() {
		return nil
	}
	// A process that was killed may not have synced its last step.
	if err := errors.Join(d.handle.Sync(), Sync(d.Path(decided))); err != nil {
		return err
	}
	_, err := d.finish()
	return err
}

func (d *Dir) draft(fill func(*Dir) error) error {
	in := filepath.Join(d.Path(drafted), incoming)
	// Each is handed over while it is empty, so that the owner can clear away whatever is left of it.
	for _, path := range []string{d.Path(drafted), in, filepath.Join(d.Path(drafted), outgoing)} {
		if err := os.Mkdir(path, 0o700); err != nil {
			return err
		}
		if err := errors.Join(d.HandOver(path), Sync(path)); err != nil {
			return err
		}
	}
	fresh, err := Open(in)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(fresh), fresh.Unlock()); err != nil {
		return err
	}
	names, err := namesIn(in)
	for _, name := range names {
		err = errors.Join(err, d.HandOver(filepath.Join(in, name)))
	}
	return errors.Join(err, Sync(in), Sync(d.Path(drafted)))
}

// finish can be repeated from any point. No file moves in until outgoing has left, and none moves out after that.
func (d *Dir) finish() (aside string, err error) {
	in, out := filepath.Join(d.Path(decided), incoming), filepath.Join(d.Path(decided), outgoing)
	arriving, err := namesIn(in)
	if err != nil {
		return "", err
	}
	if d.Has(filepath.Join(decided, outgoing)) {
		if aside, err = d.setAside(append(dataFiles(), arriving...), out); err != nil {
			return "", err
		}
	}
	for _, name := range arriving {
		if err := d.move(filepath.Join(in, name), d.Path(name)); err != nil {
			return "", err
		}
	}
	return aside, errors.Join(os.RemoveAll(d.Path(decided)), d.handle.Sync())
}

func (d *Dir) setAside(names []string, out string) (aside string, err error) {
	for _, name := range names {
		if !d.Has(name) {
			continue
		}
		if err := d.move(d.Path(name), filepath.Join(out, name)); err != nil {
			return "", err
		}
	}
	if moved, err := namesIn(out); err != nil {
		return "", err
	} else if len(moved) == 0 {
		return "", errors.Join(os.Remove(out), Sync(d.Path(decided)))
	}
	for n := 1; ; n++ {
		aside = d.Path(asidePrefix + strconv.Itoa(n))
		if _, err := os.Lstat(aside); err != nil {
			return aside, d.move(out, aside)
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

// namesIn finds none in a directory that is gone.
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
