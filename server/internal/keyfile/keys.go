package keyfile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/coracle/coracle/sqlstore"
)

// Keys are those of one key file. The zero value stands for no file.
type Keys struct {
	// Ciphers has the key to encrypt with first. The others only decrypt.
	Ciphers []*sqlstore.Cipher
	// ExternalPath is the file. It is empty for the data directory's own.
	ExternalPath string
}

// Read returns the keys in a file outside any data directory, or none if no file is named. It makes nothing.
func Read(named string) (keys Keys, err error) {
	if named == "" {
		return keys, nil
	}
	keys.ExternalPath, err = filepath.Abs(named)
	if err != nil {
		return keys, err
	}
	keys.Ciphers, err = read(keys.ExternalPath)
	return keys, err
}

// OrFromOrigin returns k if a file was named. Otherwise it tries origin, the file in which a server last found the key with keyID.
func (k Keys) OrFromOrigin(origin, keyID string) Keys {
	if k.ExternalPath == "" && isRegular(origin) {
		if last, err := Read(origin); err == nil && (sqlstore.Seal{KeyID: keyID}).Among(last.Ciphers) != nil {
			return last
		}
	}
	return k
}

// Wrap returns a data key as it is stored under the first key, or unencrypted if there is none.
func (k Keys) Wrap(data *sqlstore.Cipher) sqlstore.DataKey {
	if len(k.Ciphers) == 0 {
		return data.Stored(nil, "")
	}
	return data.Stored(k.Ciphers[0], k.ExternalPath)
}

// Unwrap opens a stored data key.
func (k Keys) Unwrap(stored sqlstore.DataKey) (*sqlstore.Cipher, error) {
	data, err := stored.Open(k.Ciphers)
	switch {
	case !errors.Is(err, sqlstore.ErrWrongKey):
		return data, err
	case k.ExternalPath == "":
		return nil, fmt.Errorf("%w. It was last at %q: name a copy with --encryption-key-file", err, stored.Origin)
	}
	return nil, fmt.Errorf("%w. %s is not the one, which was last at %q: name that, or add it to the file on a later line",
		err, k.ExternalPath, stored.Origin)
}

// Open returns the key that a seal names.
func (k Keys) Open(seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	if cipher := seal.Among(k.Ciphers); cipher != nil {
		return cipher, nil
	}
	return nil, wrongKey(k.ExternalPath, seal)
}

// Format returns the content of a file with one key.
func Format(key []byte) []byte { return append(base64.StdEncoding.AppendEncode(nil, key), '\n') }
