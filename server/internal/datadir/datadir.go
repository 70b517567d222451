// Package datadir owns the files of a data directory: their names, the directory's lock, writes that survive a power cut,
// and the swap of all data files for those of a restore.
//
// A server or a restore holds the lock exclusively ([Lock]). A command that only reads shares it ([Dir.LockShared]).
// A [Dir] is safe for concurrent use, as long as no two goroutines write the same file.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// The files in a data directory.
const (
	Database      = "coracle.db"
	CACertificate = "ca.crt"
	CAKey         = "ca.key"
	AdminToken    = "admin.token"
	Kubeconfig    = "admin.kubeconfig"
	// EncryptionKey is there only while the key to the Secrets is not kept outside.
	EncryptionKey = "encryption.key"
	// Served is an empty file that says that there has been a database.
	Served = "served"
	// OnDatastore is an empty file that says that the kubeconfig is that of a server on a datastore.
	OnDatastore = "on-datastore"
	// BackupDisk says which disk the scheduled backups have been going to. It holds a BackupLocation.
	BackupDisk = "backup-disk"
)

// KeyFiles names the files that make a server the same server to its clients. A backup holds them.
func KeyFiles() []string { return []string{CACertificate, CAKey, AdminToken} }

// ErrInUse is the error for a directory that another process has locked.
var ErrInUse = errors.New("already in use by another coracle server or command")

// Dir is an open data directory. Only a process that has locked it may write.
type Dir struct {
	handle *os.File
	rename func(from, to string) error // tests cut the power here
}

// Open opens a directory that exists, and does not lock it.
func Open(path string) (*Dir, error) {
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	return &Dir{handle: handle, rename: os.Rename}, nil
}

// Lock creates the directory if need be and locks it. The kernel drops the lock when the process ends, however it ends.
func Lock(path string) (*Dir, error) {
	if err := create(filepath.Clean(path)); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	d, err := Open(path)
	if err != nil {
		return nil, err
	}
	if err := d.flock(syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("%w; stop that one, or choose another directory", err), d.Unlock())
	}
	return d, nil
}

// LockShared keeps servers and restores out until Unlock, but not other readers. It fails with ErrInUse if one is in.
func (d *Dir) LockShared() error { return d.flock(syscall.LOCK_SH) }

func (d *Dir) flock(how int) error {
	err := syscall.Flock(int(d.handle.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrInUse
	}
	if err != nil {
		return fmt.Errorf("data directory %s: %w", d.handle.Name(), err)
	}
	return nil
}

// create is os.MkdirAll, but a power cut cannot take the directory away again.
func create(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := create(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync makes a file durable, or the names in a directory.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Unlock releases any lock, and closes the directory.
// Closing alone is not enough: a child process that is just being started shares the lock.
func (d *Dir) Unlock() error { return errors.Join(d.flock(syscall.LOCK_UN), d.handle.Close()) }

// Path returns the path of one of the files.
func (d *Dir) Path(name string) string { return filepath.Join(d.handle.Name(), name) }

// Has reports whether one of the files is there, or may be.
func (d *Dir) Has(name string) bool {
	_, err := os.Lstat(d.Path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Read returns the content of one of the files.
func (d *Dir) Read(name string) ([]byte, error) { return os.ReadFile(d.Path(name)) }

// Write replaces one of the files, readable by its owner alone. After a power cut it is either the old one or the new.
func (d *Dir) Write(name string, content []byte) error {
	temp, err := os.OpenFile(d.Path(name+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Sync(), temp.Close(), d.ChownToOwner(temp.Name())); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), d.Path(name)); err != nil {
		return err
	}
	return d.handle.Sync()
}

// WriteEvenIfFull is Write, but on a full disk it writes over the file that is there. A power cut may then tear that,
// so it is only for files that can be made anew.
func (d *Dir) WriteEvenIfFull(name string, content []byte) error {
	writeErr := d.Write(name, content)
	if !errors.Is(writeErr, syscall.ENOSPC) && !errors.Is(writeErr, syscall.EDQUOT) {
		return writeErr
	}
	_ = os.Remove(d.Path(name + ".new")) // it may not have been made
	file, err := os.OpenFile(d.Path(name), os.O_WRONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return writeErr
	}
	_, err = file.Write(content)
	if err == nil {
		err = file.Truncate(int64(len(content)))
	}
	return errors.Join(err, file.Sync(), file.Close())
}
