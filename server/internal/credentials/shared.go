package credentials

import (
	"io/fs"

	"github.com/coracle/coracle/server/internal/datadir"
)

// Files are the key files by name, as a backup or a datastore holds them.
type Files map[string][]byte

// Read returns one file's content, as [datadir.Dir.Read] does.
func (f Files) Read(name string) ([]byte, error) {
	if content, found := f[name]; found {
		return content, nil
	}
	return nil, fs.ErrNotExist
}

// Path returns the name by which errors refer to a file.
func (Files) Path(name string) string { return name }

// NewFiles makes the files of a new identity.
func NewFiles() (files Files, err error) {
	files = Files{}
	files.RotateToken()
	files[datadir.CAKey], err = newKeyPEM()
	if err != nil {
		return nil, err
	}
	files[datadir.CACertificate], err = selfSign(files[datadir.CAKey])
	return files, err
}

// AdminToken returns the administrator's token, without verifying it.
func (f Files) AdminToken() []byte { return TrimToken(f[datadir.AdminToken]) }

// RotateToken replaces the administrator's token.
func (f Files) RotateToken() { f[datadir.AdminToken] = newToken() }

// Identity verifies the files, and returns what they make up.
func (f Files) Identity() (*Identity, error) { return read(f) }
