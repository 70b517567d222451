// Package datadir owns the files of a data directory.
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
)

// Dir is a data directory that this process alone is using.
type Dir struct{ handle *os.File }

// Lock creates the directory if need be and claims it. The kernel drops the claim when the process ends, however it ends.
func Lock(path string) (*Dir, error) {
	if err := create(filepath.Clean(path)); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	handle, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if err = syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("already in use by another coracle server; stop that one, or choose another directory")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), handle.Close())
	}
	return &Dir{handle: handle}, nil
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
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// Unlock gives the directory up.
func (d *Dir) Unlock() error { return d.handle.Close() }

// Path returns the path of one of the files.
func (d *Dir) Path(name string) string { return filepath.Join(d.handle.Name(), name) }

// Read returns the content of one of the files.
func (d *Dir) Read(name string) ([]byte, error) { return os.ReadFile(d.Path(name)) }

// Write replaces one of the files, readable by its owner alone. After a power cut it is either the old one or the new.
func (d *Dir) Write(name string, content []byte) error {
	draft, err := os.OpenFile(d.Path(name+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), d.Path(name)); err != nil {
		return err
	}
	return d.handle.Sync()
}
