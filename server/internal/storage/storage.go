// Package storage opens a server's store with the right keys, in a data directory or on a datastore. It has no state.
package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// InMemoryResources returns the stored names of the resources that a user has asked to keep in memory alone.
func InMemoryResources(catalog *resources.Catalog, names []string) (stored []string, err error) {
	for _, name := range names {
		switch resource := catalog.Find(name); {
		case resource == nil:
			return nil, fmt.Errorf("in-memory: %q is an unknown resource; name some as in events,leases", name)
		case resource.Kind == "Namespace", resource.Kind == "CustomResourceDefinition":
			return nil, fmt.Errorf("in-memory: %s must be on the disk, or their objects would outlive them", resource.Plural)
		case resource.Kind == "CertificateRevocation":
			return nil, errors.New("in-memory: certificaterevocations must be on the disk, or a restart would lift them")
		default:
			stored = append(stored, resource.StoredAs())
		}
	}
	return stored, nil
}

// OpenInDir opens the database of a data directory. It refuses a key that is missing or wrong before the database is touched.
// The key is in keyFile, or if that is empty in the directory. In that case it also returns a guard of the key, for the caller to run.
func OpenInDir(ctx context.Context, dir *datadir.Dir, keyFile string, options sqlstore.Options) (*sqlstore.Store, *keyfile.Guard, error) {
	seal, err := dbfile.ReadSeal(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	keys, err := keyfile.Load(dir, keyFile, seal)
	if err != nil {
		return nil, nil, err
	}
	options.Path = dir.Path(datadir.Database)
	options.Encryption = sqlstore.Encryption{Resources: datastore.EncryptedResources(), Ciphers: keys.Ciphers, Origin: keys.ExternalPath}
	store, err := sqlstore.Open(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	var guard *keyfile.Guard
	if keys.ExternalPath == "" {
		guard, err = keyfile.NewGuard(dir, keys.Ciphers[0], options.Logger)
	} else {
		err = removeOwnKey(dir, keys.ExternalPath, options.Logger)
	}
	if err != nil {
		return nil, nil, errors.Join(err, store.Close())
	}
	return store, guard, nil
}

// removeOwnKey removes the directory's key once the Secrets are under an external one. It would stay on the card and in backups.
func removeOwnKey(dir *datadir.Dir, externalPath string, logger *slog.Logger) error {
	if !dir.Has(datadir.EncryptionKey) {
		return nil
	}
	own := dir.Path(datadir.EncryptionKey)
	if err := errors.Join(os.Remove(own), datadir.Sync(dir.Path(""))); err != nil {
		return err
	}
	logger.Info("the Secrets are now under the key outside the data directory; backups do not hold it", "key", externalPath, "removed", own)
	return nil
}
