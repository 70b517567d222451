package backup

import (
	"context"
	"errors"
	"os"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// keeper is where a cluster has its keys.
type keeper interface {
	// header has the keys for a backup. It refuses damaged ones, which would make a backup that cannot be restored.
	header(context.Context) (Header, error)
	// cipher returns the key to verify the bodies with, or nil if it is not at hand.
	cipher(sqlstore.Seal) (*sqlstore.Cipher, error)
}

// ownKeys are those in a data directory.
type ownKeys struct {
	dir    *datadir.Dir
	choice KeyChoice
}

func (k ownKeys) header(context.Context) (h Header, err error) {
	if err := credentials.Check(k.dir); err != nil {
		return h, err
	}
	names := datadir.KeyFiles()
	// A link is another way of keeping the key outside.
	if info, absent := os.Lstat(k.dir.Path(datadir.EncryptionKey)); absent == nil && info.Mode().IsRegular() && !k.choice.LeaveOut {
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

func (k ownKeys) cipher(seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	cipher, err := keyfile.Find(k.dir, k.choice.File, seal)
	if k.choice.LeaveOut {
		return cipher, nil
	}
	return cipher, err
}

// sharedKeys are those in a datastore.
type sharedKeys struct {
	read func(context.Context) (sqlstore.ClusterConfig, error)
	// data is nil if its key file is lost. The credentials are then lost too, and the backup gets new ones.
	data     *sqlstore.Cipher
	leaveOut bool
}

func (k sharedKeys) header(ctx context.Context) (h Header, err error) {
	common, err := k.read(ctx)
	if err != nil {
		return h, err
	}
	if h.Settings = common.Settings; k.data == nil {
		h.HasNewCredentials = true
		h.Keys, err = credentials.NewFiles()
		return h, err
	}
	keys, err := datastore.KeysUnder(k.data, common)
	switch h.Keys = keys.Files; {
	case err != nil || k.leaveOut:
	case common.DataKey.WrappedBy != "":
		h.WrappedKey = common.DataKey
	default:
		h.Keys[datadir.EncryptionKey] = keyfile.Format(common.DataKey.Key)
	}
	return h, err
}

func (k sharedKeys) cipher(seal sqlstore.Seal) (*sqlstore.Cipher, error) {
	if k.data != nil && seal.KeyID != "" && seal.KeyID != k.data.ID() {
		return nil, errors.New("the Secrets are not under the stored data key; if a restore has just ended, try again")
	}
	return k.data, nil
}
