package server

import (
	"context"
	"errors"
	"os"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// openStore refuses a key that is missing or wrong before the database is touched.
func (s *Server) openStore(ctx context.Context, p *parts) (*sqlstore.Store, error) {
	if p.dir == nil {
		if p.config.EncryptionKeyFile != "" {
			return nil, errors.New("EncryptionKeyFile needs DataDir: a server in memory has no file to encrypt")
		}
		return sqlstore.Open(ctx, p.storage)
	}
	seal, err := dbfile.ReadSeal(ctx, p.dir)
	if err != nil {
		return nil, err
	}
	fileKeys, err := keyfile.Load(p.dir, p.config.EncryptionKeyFile, seal)
	if err != nil {
		return nil, err
	}
	p.storage.Encryption = sqlstore.Encryption{Resources: datastore.Encrypted(), Ciphers: fileKeys.Ciphers, Origin: fileKeys.ExternalPath}
	store, err := sqlstore.Open(ctx, p.storage)
	if err == nil && fileKeys.ExternalPath == "" {
		guard, err := keyfile.NewGuard(p.dir, fileKeys.Ciphers[0], p.config.Logger)
		if err != nil {
			return nil, errors.Join(err, store.Close())
		}
		s.run(ctx, guard.Run)
		return store, nil
	}
	if err != nil || !p.dir.Has(datadir.EncryptionKey) {
		return store, err
	}
	// Nothing needs the directory's own key now, and it would go on being on the card and in backups.
	own := p.dir.Path(datadir.EncryptionKey)
	if err := errors.Join(os.Remove(own), datadir.Sync(p.dir.Path(""))); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	p.config.Logger.Info("the Secrets are now under the key outside the data directory; backups do not hold it", "key", fileKeys.ExternalPath, "removed", own)
	return store, nil
}
