// Package datastore interprets the sqlstore.ClusterConfig of a PostgreSQL database: the keys and the settings that its servers share.
//
// One data key encrypts the Secrets and the credentials, and only a restore replaces it. A key file wraps that key and
// nothing else. So a change of key file is one small write, and means nothing to a server that is already running.
//
// A server joins with JoinOptions.Join, and a command works through Use. Each change is one transaction under the
// database's write lock, so any number of servers and commands may do so at once.
package datastore

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// credentialsPurpose is stored, as part of what is encrypted.
const credentialsPurpose = "credentials"

// Keys are a cluster's keys, decrypted.
type Keys struct {
	Data  *sqlstore.Cipher
	Files credentials.Files
}

// EncryptedResources names the resources that a server encrypts.
func EncryptedResources() []string { return []string{"secrets"} }

// OpenKeys decrypts the stored keys with those of a key file, if they need one.
func OpenKeys(config sqlstore.ClusterConfig, fileKeys keyfile.Keys) (Keys, error) {
	data, err := fileKeys.Unwrap(config.DataKey)
	if err != nil {
		return Keys{}, err
	}
	return KeysUnder(data, config)
}

// KeysUnder is OpenKeys for whoever has the data key.
func KeysUnder(data *sqlstore.Cipher, config sqlstore.ClusterConfig) (Keys, error) {
	keys := Keys{Data: data}
	content, err := data.Unwrap(credentialsPurpose, config.Credentials)
	if err != nil {
		return keys, err
	}
	err = json.Unmarshal(content, &keys.Files)
	return keys, err
}

// NewKeys puts credentials under a new data key, and both into config.
func NewKeys(files credentials.Files, fileKeys keyfile.Keys, config *sqlstore.ClusterConfig) (Keys, error) {
	data, err := sqlstore.RandomCipher()
	if err != nil {
		return Keys{}, err
	}
	keys := Keys{Data: data, Files: files}
	config.DataKey = fileKeys.Wrap(data)
	return keys, keys.storeFiles(config)
}

func (k Keys) storeFiles(config *sqlstore.ClusterConfig) error {
	content, err := json.Marshal(k.Files)
	config.Credentials = k.Data.Wrap(credentialsPurpose, content)
	return err
}

// Cluster is a command's connection to a datastore that holds a cluster.
type Cluster struct {
	*sqlstore.Connection
	FileKeys keyfile.Keys
}

// Use connects, and runs work. Unless a key file is named, it is looked for where a server last had it.
func Use(ctx context.Context, url, keyFile string, work func(Cluster) error) error {
	fileKeys, err := keyfile.Read(keyFile)
	if err != nil {
		return err
	}
	db, err := sqlstore.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // whatever was written has been committed
	config, err := db.ClusterConfig(ctx)
	if err == nil {
		err = work(Cluster{db, fileKeys.OrFromOrigin(config.DataKey.Origin, config.DataKey.WrappedBy)})
	}
	if err != nil {
		return fmt.Errorf("datastore %s: %w", db, err)
	}
	return nil
}

// Keys reads the keys.
func (c Cluster) Keys(ctx context.Context) (Keys, error) {
	config, err := c.ClusterConfig(ctx)
	if err != nil {
		return Keys{}, err
	}
	return OpenKeys(config, c.FileKeys)
}

// RotateToken replaces the administrator's token. No server takes the old one in a request that starts after it returns.
func (c Cluster) RotateToken(ctx context.Context) (id *credentials.Identity, err error) {
	err = c.Amend(ctx, func(config *sqlstore.ClusterConfig, _ int) error {
		keys, err := OpenKeys(*config, c.FileKeys)
		if err != nil {
			return err
		}
		keys.Files.RotateToken()
		if id, err = keys.Files.Identity(); err != nil {
			return err
		}
		return keys.storeFiles(config)
	})
	return id, err
}
