package server

import (
	"context"
	"errors"
	"time"

	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/backup/schedule"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/dbfile"
	"github.com/coracle/coracle/server/internal/ledger"
)

// claimDataDir also settles an interrupted restore, and refuses a database that is damaged or gone.
func (s *Server) claimDataDir(ctx context.Context, p *parts) (*datadir.Dir, error) {
	dir, err := datadir.Lock(p.config.DataDir)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, dir.Unlock)
	p.revisionFound, err = dbfile.Prepare(ctx, dir)
	return dir, err
}

// databaseDir is empty unless the database is a file.
func (c *Config) databaseDir() string {
	if c.Datastore != "" {
		return ""
	}
	return c.DataDir
}

func (s *Server) startBackups(ctx context.Context, p *parts) error {
	config := p.config
	var service *backup.Service
	switch {
	case config.InMemory:
		if config.BackupDir != "" {
			return errors.New("BackupDir needs DataDir or Datastore: a server in memory has nothing to restore to")
		}
		return nil
	case p.shared != nil:
		service = backup.NewSharedService(p.shared.member.Data, p.store, config.Logger)
	default:
		// A full disk must not stop a restart. The next start tries again.
		if err := dbfile.MarkServed(p.dir); err != nil {
			config.Logger.Warn("marking the data directory as used failed", "error", err)
		}
		if err := ledger.NoteSkip(ctx, p.store, p.revisionFound); err != nil {
			config.Logger.Warn("recording the revisions that were skipped failed", "error", err)
		}
		service = backup.NewService(p.dir, p.store, config.Logger)
	}
	for path, handler := range service.Routes(config.StallTimeout) {
		p.api.Routes[path] = api.Route{Handler: handler, ReadsEverything: true}
	}
	if config.BackupDir != "" {
		p.backUpKeys = make(chan struct{}, 1)
		scheduler := schedule.New(p.runtime, service, schedule.Options{
			Dir: config.BackupDir, Interval: config.BackupInterval, Keep: config.BackupsKept,
			FirstAt: min(config.BackupInterval, 10*time.Minute), DataDir: p.dir, Rotated: p.backUpKeys,
		})
		s.run(ctx, scheduler.Run)
	}
	return nil
}

// takeAdminToken has the server refuse the administrator's old token, and a backup record that.
func (p *parts) takeAdminToken(token []byte) {
	p.api.Access.SetAdminToken(token)
	select {
	case p.backUpKeys <- struct{}{}:
	default:
	}
}
