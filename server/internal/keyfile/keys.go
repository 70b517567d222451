package keyfile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/coracle/coracle/sqlstore"
)

// Keys is what a server starts with.
type Keys struct {
	// Ciphers has the one to encrypt with first.
	Ciphers []*sqlstore.Cipher
	// ExternalPath is their file, unless that is the data directory's own.
	ExternalPath string
}

// Read returns the keys in a file outside any data directory, or none if no file is named. It makes nothing.
func Read(named string) (ring Keys, err error) {
	if named == "" {
		return ring, nil
	}
	if ring.ExternalPath, err = filepath.Abs(named); err == nil {
		ring.Ciphers, err = read(ring.ExternalPath)
	}
	return ring, err
}

// OrFromOrigin returns the ring if a file was named, and otherwise the one at origin if that has a certain key.
func (r Keys) OrFromOrigin(origin, keyID string) Keys {
	if r.ExternalPath == "" && isRegular(origin) {
		if last, err := Read(origin); err == nil && (sqlstore.Seal{KeyID: keyID}).Among(last.Ciphers) != nil {
			return last
		}
	}
	return r
}

// Wrap returns a data key as it is stored under the ring's first key, or as it is if the ring has none.
func (r Keys) Wrap(data *sqlstore.Cipher) sqlstore.DataKey {
	if len(r.Ciphers) == 0 {
		return data.Stored(nil, "")
	}
	return data.Stored(r.Ciphers[0], r.ExternalPath)
}

// Unwrap opens a stored data key.
func (r Keys) Unwrap(stored sqlstore.DataKey) (*sqlstore.Cipher, error) {
	data, err := stored.Open(r.Ciphers)
	switch {
	case !errors.Is(err, sqlstore.ErrWrongKey):
		return data, err
	case r.ExternalPath == "":
		return nil, fmt.Errorf("%w. It was last at %q: name a copy with --encryption-key-file", err, stored.Origin)
	}
	return nil, fmt.Errorf("%w. %s is not the one, which was last at %q: name that, or add it to the file on a later line", err, r.ExternalPath, stored.Origin)
}

// Open returns the key that opens a seal.
func (r Keys) Open(seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	if cipher := seal.Among(r.Ciphers); cipher != nil {
		return cipher, nil
	}
	return nil, wrongKey(r.ExternalPath, seal)
}

// Format returns the content of a file with one key.
func Format(key []byte) []byte { return append(base64.StdEncoding.AppendEncode(nil, key), '\n') }
