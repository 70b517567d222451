package server

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/coracle/coracle/server/internal/manifest"
)

// startManifests does not touch the directory, whose disk may be slow or come later.
func (s *Server) startManifests(ctx context.Context, p *parts) error {
	if p.config.ManifestDir == "" {
		return nil
	}
	dir, err := filepath.Abs(p.config.ManifestDir)
	if err != nil {
		return fmt.Errorf("manifests: %w", err)
	}
	options := manifest.Options{Dir: dir, Tick: time.Second}
	if p.store.IsShared() {
		options.Server = manifest.ServerName()
	}
	s.run(ctx, manifest.NewController(p.runtime, options).Run)
	return nil
}
