package credentials

import (
	"io/fs"

	"github.com/coracle/coracle/server/internal/datadir"
)

// Files are the key files by name, as a backup or a datastore holds them.
type Files map[string][]byte

// Read is as a directory's.
func (f Files) Read(name string) ([]byte, error) {
	if content, found := f[name]; found {
		return content, nil
	}
	return nil, fs.ErrNotExist
}

// Path is as a directory's.
func (Files) Path(name string) string { return name }

// NewFiles makes the files of a new identity.
func NewFiles() (files Files, err error) {
	files = Files{}
	files.RotateToken()
	if files[datadir.CAKey], err = newKeyPEM(); err == nil {
		files[datadir.CACertificate], err = selfSign(files[datadir.CAKey])
	}
	return files, err
}

// RotateToken replaces the administrator's token.
func (f Files) RotateToken() { f[datadir.AdminToken] = newToken() }

// Identity verifies the files, and returns what they make up.
func (f Files) Identity() (*Identity, error) { return read(f) }
