package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// ChownToOwner gives a file that root has made to the directory's owner, if it lies in a directory of that user's.
func (d *Dir) ChownToOwner(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	own, ownErr := d.handle.Stat()
	parent, parentErr := os.Stat(filepath.Dir(path))
	if err := errors.Join(ownErr, parentErr); err != nil {
		return err
	}
	owner := own.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 || parent.Sys().(*syscall.Stat_t).Uid != owner.Uid {
		return nil
	}
	if err := os.Lchown(path, int(owner.Uid), int(owner.Gid)); err != nil {
		return err
	}
	return Sync(path)
}

// Uses reports whether a path, with its links resolved, is one of the directory's files or a name that it needs.
func (d *Dir) Uses(path string) bool {
	name := filepath.Base(path)
	isOwnName := isReserved(name) || slices.Contains(dataFiles(), name)
	return isOwnName && IsSameFile(filepath.Dir(path), d.Path("")) ||
		slices.ContainsFunc(append(dataFiles(), Kubeconfig), func(own string) bool { return IsSameFile(path, d.Path(own)) })
}

// IsKeyName reports whether a name is safe for a key file in a backup, which may come from a later release.
func IsKeyName(name string) bool {
	return fs.ValidPath(name) && !strings.ContainsAny(name, "/\x00") && name != "." && !isReserved(name)
}

func isReserved(name string) bool {
	return strings.HasPrefix(name, Database+"-") || strings.HasSuffix(name, ".new") || strings.HasPrefix(name, oldDataPrefix) ||
		slices.Contains([]string{Database, Kubeconfig, Served, OnDatastore, BackupDisk, committedDir}, name)
}

// IsWithin reports whether a clean path is dir or lies below it. It compares only the text.
func IsWithin(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// IsSameFile reports whether two paths lead to one file that exists.
func IsSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
