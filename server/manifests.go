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
	s.run(ctx, manifest.New(manifest.Options{
		Dir: dir, Tick: time.Second, Catalog: p.catalog.Snapshot,
		Registry: p.registry, Store: p.store, Logger: p.config.Logger,
	}).Run)
	return nil
}
