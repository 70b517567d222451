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
	options := manifest.Options{
		Dir: dir, Tick: time.Second, Catalog: p.catalog.Snapshot,
		Registry: p.registry, Store: p.store, Logger: p.config.Logger,
	}
	if p.store.IsShared() {
		options.Server = manifest.ServerName()
	}
	// Two servers would undo each other's work whenever their files differed.
	s.run(ctx, func(ctx context.Context) error {
		return p.store.LeadIn(ctx, "manifests", func(ctx context.Context) error { return manifest.New(options).Run(ctx) })
	})
	return nil
}
