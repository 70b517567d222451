package sqlstore

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

// IsShared reports whether other servers may be using the database too, which is so on PostgreSQL.
func (s *Store) IsShared() bool { return s.traits.IsRemote }

// Sync returns once the head, the followers and the uptime have all that any server had acknowledged when it was called.
// It fails with ErrUnavailable during an outage. Without other servers it does nothing.
func (s *Store) Sync(ctx context.Context) error { return s.coordinator.Sync(ctx) }

// Lead runs work while this server leads those that share the database. The context of work ends when the leadership is lost,
// and work runs again when that is regained. Lead returns when ctx ends, or when work returns by itself.
//
// A server that was frozen may learn of the loss late. So a Commit under the context of work, or one derived from it,
// checks the leadership in its transaction, and fails with ErrNotLeader if another server may have taken over.
func (s *Store) Lead(ctx context.Context, work func(context.Context) error) error {
	return s.LeadIn(ctx, backend.DefaultElection, work)
}

// LeadIn is Lead for a role that not every server takes on. It has its own leader, among those that name the same election.
func (s *Store) LeadIn(ctx context.Context, election string, work func(context.Context) error) error {
	return s.coordinator.Lead(ctx, election, work)
}

// Cluster is a store's connection to the other servers on its database.
type Cluster struct{ store *Store }

// Cluster returns the store's view of its cluster.
func (s *Store) Cluster() Cluster { return Cluster{s} }

// WhileConnected returns a context that ends once the store has failed to reach its database for some seconds.
// Other servers may be going on without it, so whoever waits for its changes had better ask one of those.
// A restart of the database is usually over sooner. On SQLite the context never ends.
func (c Cluster) WhileConnected() context.Context { return c.store.coordinator.WhileConnected() }

// Config reads the ClusterConfig. The store must be shared.
func (c Cluster) Config(ctx context.Context) (ClusterConfig, error) {
	return postgres.ReadConfig(ctx, c.store.readers)
}

// FollowConfig passes the ClusterConfig to apply now, and again after each change, before a Sync returns or a write is made.
// For as long as apply fails, so do those. The store must be shared.
func (c Cluster) FollowConfig(ctx context.Context, apply func(ClusterConfig) error) error {
	return c.store.db.(*postgres.Database).FollowConfig(ctx, apply)
}

// NewAgentOwner returns the AgentOwner of a server. Its store must be shared.
func NewAgentOwner(s *Store) *AgentOwner { return postgres.NewAgentOwner(s.db.(*postgres.Database)) }
