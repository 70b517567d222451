package keyfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

var errWrongKey = errors.New("is not the one that the Secrets are encrypted under")

// Load returns the keys for a database with a given seal, from the named file or else from the data directory's.
// It makes the file only for a database that has never had a key.
func Load(dir *datadir.Dir, named string, seal sqlstore.Seal) (keys Keys, err error) {
	own := dir.Path(datadir.EncryptionKey)
	path, err := filepath.Abs(cmp.Or(named, own))
	if err != nil {
		return keys, err
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && seal.KeyID == "" {
		if err := create(path); err != nil {
			return keys, fmt.Errorf("the encryption key %s is missing, and cannot be made (%w); mount its disk, "+
				"or make it with `openssl rand -base64 32`", path, err)
		}
	}
	if named != "" && !datadir.IsSameFile(path, own) {
		keys.ExternalPath = path
	}
	keys.Ciphers, err = read(path)
	if err != nil && keys.ExternalPath != "" && dir.Has(datadir.EncryptionKey) {
		return keys, fmt.Errorf("%w. To take the place of %s, mount its disk and make it with `openssl rand -base64 32`", err, own)
	}
	if err != nil {
		return keys, withAdvice(err, path, seal)
	}
	isNew := seal.Among(keys.Ciphers[:1]) == nil || seal.Origin != keys.ExternalPath
	if isNew && isRegular(path) {
		// The database is about to depend on a file that may have been written a moment ago. Not every file system can sync.
		_, _ = datadir.Sync(path), datadir.Sync(filepath.Dir(path))
	}
	if seal.KeyID == "" || seal.Among(keys.Ciphers) != nil {
		return keys, nil
	}
	if keys.ExternalPath == "" || !dir.Has(datadir.EncryptionKey) {
		return keys, wrongKey(path, seal)
	}
	// The Secrets are still under the directory's own key, and are about to move to the external one.
	former, err := Open(own, seal)
	keys.Ciphers = append(keys.Ciphers, former)
	return keys, err
}

func create(path string) error {
	parent, err := datadir.Open(filepath.Dir(path))
	if err != nil {
		return errors.Unwrap(err)
	}
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	return errors.Join(parent.Write(filepath.Base(path), Format(key)), parent.Unlock())
}

// Open returns the key that a seal names, from a file.
func Open(path string, seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	ciphers, err := read(path)
	if err != nil {
		return nil, withAdvice(err, path, seal)
	}
	return Keys{Ciphers: ciphers, ExternalPath: path}.Open(seal)
}

// Find returns the key that a seal names, for a command that need not be told where it is.
// It returns nil, and no error, if nothing is encrypted, or if the key is external and cannot be found.
func Find(dir *datadir.Dir, named string, seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	own := dir.Path(datadir.EncryptionKey)
	switch {
	case seal.KeyID == "":
		return nil, nil
	case named != "":
		cipher, err := Open(named, seal)
		if errors.Is(err, errWrongKey) && dir.Has(datadir.EncryptionKey) {
			return Open(own, seal) // the next start changes over to the named one
		}
		return cipher, err
	case seal.Origin == "":
		return Open(own, seal)
	}
	for _, path := range []string{own, seal.Origin} {
		if isRegular(path) {
			if cipher, err := Open(path, seal); err == nil {
				return cipher, nil
			}
		}
	}
	return nil, nil
}

// isRegular is false for a pipe, which can be read only once.
func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func wrongKey(path string, seal sqlstore.Seal) error {
	return withAdvice(fmt.Errorf("the encryption key %s %w", path, errWrongKey), path, seal)
}

func withAdvice(err error, path string, seal sqlstore.Seal) error {
	switch {
	case seal.KeyID == "":
		return fmt.Errorf("%w. Nothing is encrypted under it yet, so it can be replaced", err)
	case seal.Origin != "" && seal.Origin != path:
		err = fmt.Errorf("%w. The key was last at %q", err, seal.Origin)
	}
	return fmt.Errorf("%w. Mount its disk, put a copy of the file back, name one with --encryption-key-file, or go back to a backup with "+
		"`coracle restore`. If the key is lost for good, `coracle backup --without-encryption-key` "+
		"and `coracle restore --without-secrets` save all else", err)
}
