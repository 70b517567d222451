package server

import (
	"context"

	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/metrics"
)

func (s *Server) startMetrics(_ context.Context, p *parts) error {
	// The store and the hub are there by the time that anybody can scrape.
	figures := metrics.New(func() metrics.State { return metrics.State{Store: p.store.Health(), Watches: p.hub.Stats()} })
	p.storage.OnCommit, p.api.Metrics = figures.ObserveCommit, figures
	p.api.Routes["metrics"] = api.Route{Handler: figures.Handler(p.config.StallTimeout, p.config.Logger)}
	return nil
}
