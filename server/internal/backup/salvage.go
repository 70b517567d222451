package backup

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// Salvage is a backup of a datastore that a restore is about to replace.
// Damage and lost keys are what restores are for, so it saves what it can where [SaveDatastore] would fail.
type Salvage struct {
	URL, File string
	// Config is the datastore's, as the restore has read it.
	Config   sqlstore.ClusterConfig
	FileKeys keyfile.Keys
	Now      time.Time
	Progress format.Progress
}

// SalvageResult describes the backup that a Salvage has written.
type SalvageResult struct {
	// Path is the file, with its links resolved.
	Path string
	// DataKey is nil if it could not be read. The Secrets were then saved without being verified.
	DataKey *sqlstore.Cipher
	// Damaged counts the objects that were left out.
	Damaged int64
}

// Run writes the backup. It opens a connection of its own, since that of the restore is in a transaction.
func (s Salvage) Run(ctx context.Context) (result SalvageResult, err error) {
	result.Path, err = resolveTarget(nil, s.File)
	if err != nil {
		return result, err
	}
	db, err := sqlstore.Connect(ctx, s.URL)
	if err != nil {
		return result, err
	}
	defer func() { _ = db.Close() }() // it was only read

	stored := s.Config.DataKey
	s.FileKeys.Ciphers = slices.Concat(s.FileKeys.Ciphers, keyfile.Keys{}.OrFromOrigin(stored.Origin, stored.WrappedBy).Ciphers)
	result.DataKey, _ = s.FileKeys.Unwrap(stored) // the backup can do without it
	keys := salvagedKeys{config: s.Config, data: result.DataKey}
	if _, err := (source{db: db, keys: keys}).save(ctx, result.Path, s.Now, s.Progress); !sqlstore.IsDamage(err) {
		return result, err
	}

	readable := &damagedDatastore{Connection: db, cipher: result.DataKey}
	keys.incomplete, err = readable.count(ctx)
	if err != nil {
		return result, err
	}
	result.Damaged = readable.damaged
	_, err = source{db: readable, keys: keys}.save(ctx, result.Path, s.Now, s.Progress)
	return result, err
}

// salvagedKeys are those of a datastore, in whatever condition.
type salvagedKeys struct {
	config sqlstore.ClusterConfig
	// data is nil if it is damaged, or its key file cannot be found.
	data       *sqlstore.Cipher
	incomplete []string
}

func (k salvagedKeys) header(context.Context) (h format.Header, err error) {
	if json.Valid(k.config.Settings) {
		h.Settings = k.config.Settings
	}
	h.Incomplete = k.incomplete
	if k.data != nil {
		keys, _ := datastore.KeysUnder(k.data, k.config) // damaged ones fail below
		h.Keys = keys.Files
	}
	if _, unusable := h.Keys.Identity(); unusable != nil {
		if h.Keys, err = credentials.NewFiles(); err != nil {
			return h, err
		}
		h.HasNewCredentials = true
		h.SealedCredentials = k.config.Credentials
	}
	if k.config.DataKey.WrappedBy != "" {
		h.WrappedKey = k.config.DataKey
	} else if k.data != nil {
		h.Keys[datadir.EncryptionKey] = keyfile.Format(k.config.DataKey.Key)
	}
	return h, nil
}

func (k salvagedKeys) cipher(sqlstore.Seal) (*sqlstore.Cipher, error) { return k.data, nil }

// damagedDatastore exports a datastore without what cannot be read.
type damagedDatastore struct {
	*sqlstore.Connection
	cipher          *sqlstore.Cipher // may be nil
	at              sqlstore.Position
	intact, damaged int64
}

func (d *damagedDatastore) isIntact(record *sqlstore.Stored) bool {
	if record.Encoding == 0 {
		return json.Valid(record.Body) && !d.at.Seal.Covers(record.Resource)
	}
	return record.Encoding == 1 && d.at.Seal.Covers(record.Resource) && (d.cipher == nil || d.cipher.Verify(record) == nil)
}

// count comes before Export. It returns the resources that will lack objects.
func (d *damagedDatastore) count(ctx context.Context) (incomplete []string, err error) {
	if d.at, err = d.Position(ctx); err != nil {
		return nil, err
	}
	_, err = d.Salvage(ctx, nil, func(record *sqlstore.Stored) error {
		if d.isIntact(record) {
			d.intact++
		} else {
			d.damaged++
			incomplete = append(incomplete, record.Resource)
		}
		return nil
	})
	return slices.Compact(incomplete), err
}

func (d *damagedDatastore) Export(ctx context.Context, sink sqlstore.Sink) error {
	if err := sink.Begin(d.at, d.intact); err != nil {
		return err
	}
	_, err := d.Salvage(ctx, nil, func(record *sqlstore.Stored) error {
		if !d.isIntact(record) {
			return nil
		}
		return sink.Add(record)
	})
	return err
}
