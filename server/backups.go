package server

import (
	"context"

	"github.com/coracle/coracle/server/internal/datadir"
)

func (s *Server) claimDataDir(path string) (*datadir.Dir, error) {
	dir, err := datadir.Lock(path)
	if err == nil {
		s.cleanups = append(s.cleanups, dir.Unlock)
	}
	return dir, err
}

func explainDamage(err error, _ string) error { return err }

func (s *Server) startBackups(context.Context, *parts) error { return nil }
