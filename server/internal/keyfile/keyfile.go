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
func Load(dir *datadir.Dir, named string, seal sqlstore.Seal) (ring Keys, err error) {
	own := dir.Path(datadir.EncryptionKey)
	path, err := filepath.Abs(cmp.Or(named, own))
	if err != nil {
		return ring, err
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && seal.KeyID == "" {
		if err := create(path); err != nil {
			return ring, fmt.Errorf("the encryption key %s is missing, and cannot be made (%w); mount its disk, or make it with `openssl rand -base64 32`", path, err)
		}
	}
	if named != "" && !datadir.IsSameFile(path, own) {
		ring.ExternalPath = path
	}
	if ring.Ciphers, err = read(path); err != nil && ring.ExternalPath != "" && dir.Has(datadir.EncryptionKey) {
		return ring, fmt.Errorf("%w. To take the place of %s, mount its disk and make it with `openssl rand -base64 32`", err, own)
	} else if err != nil {
		return ring, withWayBack(err, path, seal)
	}
	if isNew := seal.Among(ring.Ciphers[:1]) == nil || seal.Origin != ring.ExternalPath; isNew && isRegular(path) {
		// The database is about to depend on a file that may have been written a moment ago. Not every file system can sync.
		_, _ = datadir.Sync(path), datadir.Sync(filepath.Dir(path))
	}
	if seal.KeyID == "" || seal.Among(ring.Ciphers) != nil {
		return ring, nil
	}
	if ring.ExternalPath == "" || !dir.Has(datadir.EncryptionKey) {
		return ring, wrongKey(path, seal)
	}
	former, err := Open(own, seal)
	ring.Ciphers = append(ring.Ciphers, former)
	return ring, err
}

func create(path string) error {
	folder, err := datadir.Open(filepath.Dir(path))
	if err != nil {
		return errors.Unwrap(err)
	}
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	return errors.Join(folder.Write(filepath.Base(path), Format(key)), folder.Unlock())
}

// Open returns the key in a file that opens a seal.
func Open(path string, seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	ciphers, err := read(path)
	if err != nil {
		return nil, withWayBack(err, path, seal)
	}
	return Keys{Ciphers: ciphers, ExternalPath: path}.Open(seal)
}

// Find returns the key of a seal for a command, which need not be told where it is.
// That is nil, and no error, if there is no seal, or if the key is kept outside and is not at hand.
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
	return withWayBack(fmt.Errorf("the encryption key %s %w", path, errWrongKey), path, seal)
}

func withWayBack(err error, path string, seal sqlstore.Seal) error {
	switch {
	case seal.KeyID == "":
		return fmt.Errorf("%w. Nothing is encrypted under it yet, so it can be replaced", err)
	case seal.Origin != "" && seal.Origin != path:
		err = fmt.Errorf("%w. The key was last at %q", err, seal.Origin)
	}
	return fmt.Errorf("%w. Mount its disk, put a copy of the file back, name one with --encryption-key-file, or go back to a backup with "+
		"`coracle restore`. If the key is lost for good, `coracle backup --without-encryption-key` and `coracle restore --without-secrets` save all else", err)
}
