package server

import (
	"context"
	"errors"
	"time"

	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/backup/schedule"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/server/internal/storage"
	"github.com/coracle/coracle/sqlstore"
)

// openStore opens the store, and loads the identity that goes with it.
func (b *builder) openStore(ctx context.Context) (err error) {
	switch {
	case b.config.InMemory:
		b.store, err = b.openInMemory(ctx)
	case b.joinOptions != nil:
		b.store, err = b.openOnDatastore(ctx)
	default:
		b.store, err = b.openInDataDir(ctx)
	}
	if err != nil {
		return err
	}
	b.server.onClose(b.store.Close)
	b.server.run(ctx, b.store.Run)
	return nil
}

func (b *builder) openInMemory(ctx context.Context) (_ *sqlstore.Store, err error) {
	if b.config.EncryptionKeyFile != "" {
		return nil, errors.New("EncryptionKeyFile needs DataDir: a server in memory has no file to encrypt")
	}
	if b.identity, err = credentials.New(); err != nil {
		return nil, err
	}
	return sqlstore.Open(ctx, b.storeOptions)
}

func (b *builder) openInDataDir(ctx context.Context) (_ *sqlstore.Store, err error) {
	if err := b.lockDataDir(); err != nil {
		return nil, err
	}
	// This finishes an interrupted restore, and refuses a database that is damaged or gone.
	if b.revisionBeforeOpen, err = dbfile.Prepare(ctx, b.dir); err != nil {
		return nil, err
	}
	if b.identity, err = credentials.Load(b.dir); err != nil {
		return nil, err
	}
	store, keyGuard, err := storage.OpenInDir(ctx, b.dir, b.config.EncryptionKeyFile, b.storeOptions)
	if keyGuard != nil {
		b.server.run(ctx, keyGuard.Run)
	}
	return store, err
}

func (b *builder) lockDataDir() (err error) {
	if b.dir, err = datadir.Lock(b.config.DataDir); err != nil {
		return err
	}
	b.server.onClose(b.dir.Unlock)
	return nil
}

func (b *builder) startBackups(ctx context.Context) error {
	config := &b.config
	var service *backup.Service
	switch {
	case config.InMemory:
		if config.BackupDir != "" {
			return errors.New("BackupDir needs DataDir or Datastore: a server in memory has nothing to restore to")
		}
		return nil
	case b.joinOptions != nil:
		service = backup.NewSharedService(b.member.Data, b.store, config.Logger)
	default:
		// A full disk must not stop a restart. The next start tries again.
		if err := dbfile.MarkServed(b.dir); err != nil {
			config.Logger.Warn("marking the data directory as used failed", "error", err)
		}
		if err := ledger.NoteSkip(ctx, b.store, b.revisionBeforeOpen); err != nil {
			config.Logger.Warn("recording the revisions that were skipped failed", "error", err)
		}
		service = backup.NewService(b.dir, b.store, config.Logger)
	}
	for path, handler := range service.Routes(config.StallTimeout) {
		b.routes[path] = api.Route{Handler: handler, ReadsEverything: true}
	}
	if config.BackupDir != "" {
		b.tokenRotated = make(chan struct{}, 1)
		scheduler := schedule.New(b.runtime, service, schedule.Options{
			Dir: config.BackupDir, Interval: config.BackupInterval, Keep: config.BackupsKept,
			FirstAt: min(config.BackupInterval, 10*time.Minute), DataDir: b.dir, Rotated: b.tokenRotated,
		})
		b.server.run(ctx, scheduler.Run)
	}
	return nil
}
