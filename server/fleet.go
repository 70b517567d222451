package server

import (
	"context"

	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/fleet"
	"github.com/coracle/coracle/server/internal/fleet/join"
)

func (s *Server) mountFleet(_ context.Context, p *parts) error {
	joins := join.New(p.runtime, p.api.Access.Authenticator)
	p.fleet = fleet.New(fleet.Options{Runtime: p.runtime, Access: p.api.Access, Receipts: joins, GracePeriod: p.config.NodeGracePeriod})
	p.api.Routes[authz.JoinPath[1:]] = api.Route{Action: joins.Join}
	p.api.Routes[authz.AgentPath[1:]] = api.Route{Socket: p.fleet.Accept, Readmit: joins.Readmit}
	p.api.Metrics.CountAgents(p.fleet.Connected)
	return nil
}

// startFleet comes after listen, because the boards' time to return counts from here.
func (s *Server) startFleet(ctx context.Context, p *parts) error {
	s.run(ctx, p.fleet.Run)
	return nil
}
