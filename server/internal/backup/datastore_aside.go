package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// asidePath returns a free name for the backup of the datastore that a restore replaces.
func (r Restore) asidePath() (string, error) {
	for n := 1; ; n++ {
		path := r.SaveOld
		if path == "" {
			path = filepath.Join(filepath.Dir(r.File), fmt.Sprintf("before-restore-%d.backup", n))
		}
		switch _, err := os.Lstat(path); {
		case errors.Is(err, fs.ErrNotExist):
			return resolveTarget(nil, path)
		case err != nil:
			return "", err
		case r.SaveOld != "":
			return "", fmt.Errorf("%s is there already", path)
		}
	}
}

// saveOld takes a backup of a datastore that is about to be replaced, and hears it as a witness.
// Damage and lost keys are what restores are for, so it saves what it can where `coracle backup` would fail.
func (r Restore) saveOld(ctx context.Context, common sqlstore.ClusterConfig, fileKeys keyfile.Keys, c *carrier, done *Restored) error {
	path, err := r.asidePath()
	if err != nil {
		return err
	}
	db, err := sqlstore.Connect(ctx, r.Datastore) // the restore's own connection is in its transaction
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // it was only read
	fileKeys.Ciphers = slices.Concat(fileKeys.Ciphers, keyfile.Keys{}.OrFromOrigin(common.DataKey.Origin, common.DataKey.WrappedBy).Ciphers)
	keys := oldKeys{common: common}
	var ciphers []*sqlstore.Cipher
	if keys.data, _ = fileKeys.Unwrap(common.DataKey); keys.data != nil { // without it, the Secrets are saved as they are
		ciphers = append(ciphers, keys.data)
	}
	_, err = source{db: db, keys: keys}.save(ctx, path, r.Now, r.Progress)
	if sqlstore.IsDamage(err) {
		rest := &remains{Connection: db, cipher: keys.data}
		if keys.incomplete, err = rest.count(ctx); err == nil {
			_, err = source{db: rest, keys: keys}.save(ctx, path, r.Now, r.Progress)
			done.NotSaved = rest.damaged
		}
	}
	if err != nil {
		return err
	}
	done.Aside = path
	return c.hearSavedDatastore(ctx, path, ciphers)
}

// oldKeys are those of a datastore, in whatever condition.
type oldKeys struct {
	common sqlstore.ClusterConfig
	// data is nil if it is damaged, or its key file is not at hand.
	data       *sqlstore.Cipher
	incomplete []string
}

func (k oldKeys) header(context.Context) (h Header, err error) {
	if json.Valid(k.common.Settings) {
		h.Settings = k.common.Settings
	}
	if h.Incomplete = k.incomplete; k.data != nil {
		keys, _ := datastore.KeysUnder(k.data, k.common) // damaged ones fail below
		h.Keys = keys.Files
	}
	if _, damage := h.Keys.Identity(); damage != nil {
		if h.Keys, err = credentials.NewFiles(); err != nil {
			return h, err
		}
		h.HasNewCredentials, h.SealedCredentials = true, k.common.Credentials
	}
	if k.common.DataKey.WrappedBy != "" {
		h.WrappedKey = k.common.DataKey
	} else if k.data != nil {
		h.Keys[datadir.EncryptionKey] = keyfile.Format(k.common.DataKey.Key)
	}
	return h, nil
}

func (k oldKeys) cipher(sqlstore.Seal) (*sqlstore.Cipher, error) { return k.data, nil }

// unsealCredentials puts the cluster's own credentials in place of new ones, if the key that was missing at the backup opens them.
func (h *Header) unsealCredentials(data *sqlstore.Cipher) {
	if data == nil || h.SealedCredentials == nil {
		return
	}
	if keys, err := datastore.KeysUnder(data, sqlstore.ClusterConfig{Credentials: h.SealedCredentials}); err == nil {
		h.Keys, h.HasNewCredentials = keys.Files, false
	}
}

// remains is a damaged datastore, whose export leaves out what cannot be read.
type remains struct {
	*sqlstore.Connection
	cipher         *sqlstore.Cipher // may be nil
	at             sqlstore.Position
	sound, damaged int64
}

func (r *remains) isSound(record *sqlstore.Stored) bool {
	if record.Encoding == 0 {
		return json.Valid(record.Body) && !r.at.Seal.Covers(record.Resource)
	}
	return record.Encoding == 1 && r.at.Seal.Covers(record.Resource) && (r.cipher == nil || r.cipher.Verify(record) == nil)
}

// count comes before Export. It returns the resources that will lack objects.
func (r *remains) count(ctx context.Context) (incomplete []string, err error) {
	if r.at, err = r.Position(ctx); err != nil {
		return nil, err
	}
	_, err = r.Salvage(ctx, nil, func(record *sqlstore.Stored) error {
		if r.isSound(record) {
			r.sound++
		} else {
			r.damaged++
			incomplete = append(incomplete, record.Resource)
		}
		return nil
	})
	return slices.Compact(incomplete), err
}

func (r *remains) Export(ctx context.Context, sink sqlstore.Sink) error {
	if err := sink.Begin(r.at, r.sound); err != nil {
		return err
	}
	_, err := r.Salvage(ctx, nil, func(record *sqlstore.Stored) error {
		if !r.isSound(record) {
			return nil
		}
		return sink.Add(record)
	})
	return err
}
