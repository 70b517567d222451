package backup

import (
	"context"
	"errors"
	"os"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// KeyOptions says what a backup does about the encryption key.
type KeyOptions struct {
	// File, if set, has a key that is kept outside. It verifies the Secrets, and is never saved.
	File string
	// Omit saves no key of the data directory's either, and so works when that is lost.
	Omit bool
}

// keySource is where a cluster has its keys.
type keySource interface {
	// header returns a backup's header with only the keys in it.
	// It refuses damaged ones, which would make a backup that cannot be restored.
	header(context.Context) (format.Header, error)
	// cipher returns the key to verify the bodies with, or nil if it cannot be found.
	cipher(sqlstore.Seal) (*sqlstore.Cipher, error)
}

// directoryKeys are those in a data directory.
type directoryKeys struct {
	dir     *datadir.Dir
	options KeyOptions
}

func (k directoryKeys) header(context.Context) (h format.Header, err error) {
	if err := credentials.Check(k.dir); err != nil {
		return h, err
	}
	names := datadir.KeyFiles()
	// A link is another way of keeping the key outside.
	info, statErr := os.Lstat(k.dir.Path(datadir.EncryptionKey))
	if statErr == nil && info.Mode().IsRegular() && !k.options.Omit {
		names = append(names, datadir.EncryptionKey)
	}
	h.Keys = credentials.Files{}
	for _, name := range names {
		if h.Keys[name], err = k.dir.Read(name); err != nil {
			return h, err
		}
	}
	return h, nil
}

func (k directoryKeys) cipher(seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	cipher, err := keyfile.Find(k.dir, k.options.File, seal)
	if k.options.Omit {
		return cipher, nil
	}
	return cipher, err
}

// datastoreKeys are those in a datastore.
type datastoreKeys struct {
	read func(context.Context) (sqlstore.ClusterConfig, error)
	// data is nil if its key file is lost. The credentials are then lost too, and the backup gets new ones.
	data *sqlstore.Cipher
	omit bool
}

func (k datastoreKeys) header(ctx context.Context) (h format.Header, err error) {
	config, err := k.read(ctx)
	if err != nil {
		return h, err
	}
	h.Settings = config.Settings
	if k.data == nil {
		h.HasNewCredentials = true
		h.Keys, err = credentials.NewFiles()
		return h, err
	}
	keys, err := datastore.KeysUnder(k.data, config)
	h.Keys = keys.Files
	switch {
	case err != nil || k.omit:
	case config.DataKey.WrappedBy != "":
		h.WrappedKey = config.DataKey
	default:
		h.Keys[datadir.EncryptionKey] = keyfile.Format(config.DataKey.Key)
	}
	return h, err
}

func (k datastoreKeys) cipher(seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	if k.data != nil && seal.KeyID != "" && seal.KeyID != k.data.ID() {
		return nil, errors.New("the Secrets are not under the stored data key; if a restore has just ended, try again")
	}
	return k.data, nil
}

// verifyingSink fails an export whose key is damaged or gone, or does not decrypt a body, since no restore could use it.
type verifyingSink struct {
	sqlstore.Sink
	keys   keySource
	cipher *sqlstore.Cipher
}

func (s *verifyingSink) Begin(at sqlstore.Position, records int64) (err error) {
	if s.cipher, err = s.keys.cipher(at.Seal); err != nil {
		return err
	}
	return s.Sink.Begin(at, records)
}

func (s *verifyingSink) Add(record *sqlstore.Stored) error {
	if s.cipher != nil {
		if err := s.cipher.Verify(record); err != nil {
			return err
		}
	}
	return s.Sink.Add(record)
}
