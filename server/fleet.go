package server

import (
	"context"

	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/fleet"
)

func (s *Server) mountFleet(_ context.Context, p *parts) error {
	p.fleet = fleet.New(fleet.Options{
		Catalog: p.catalog, Registry: p.registry, Store: p.store, Hub: p.hub, Access: p.api.Access,
		Logger: p.config.Logger, Now: p.config.Now, GracePeriod: p.config.NodeGracePeriod,
	})
	p.api.Routes[authz.JoinPath[1:]] = api.Route{Action: p.fleet.Join}
	p.api.Routes[authz.AgentPath[1:]] = api.Route{Socket: p.fleet.Admit, Readmit: p.fleet.Readmit}
	p.api.Metrics.CountAgents(p.fleet.Connected)
	return nil
}

// startFleet comes after listen, because the boards' time to return counts from here.
func (s *Server) startFleet(ctx context.Context, p *parts) error {
	s.run(ctx, p.fleet.Run)
	return nil
}
