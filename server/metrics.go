package server

import (
	"context"

	"github.com/coracle/coracle/server/internal/metrics"
)

// startMetrics sets up what the server tells of itself: its log and its figures.
func (s *Server) startMetrics(_ context.Context, p *parts) error {
	s.limitLog(p.config)
	p.storage.Logger, p.api.Logger = p.config.Logger, p.config.Logger

	// The store and the hub are there by the time that anybody can scrape.
	figures := metrics.New(func() metrics.State { return metrics.State{Store: p.store.Health(), Watches: p.hub.Stats()} })
	p.storage.OnCommit, p.api.Metrics = figures.ObserveCommit, figures
	p.api.Routes["metrics"] = figures.Handler(p.config.StallTimeout, p.config.Logger)

	// This is the last step before anything is written, which a mistake in these settings must come before.
	_, err := readTLSSettings(p.config)
	return err
}
