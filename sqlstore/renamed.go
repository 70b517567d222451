package sqlstore

import (
	"context"
	"time"
)

// These forward to the new names until their callers have moved.

var ErrNotKept = ErrNotOwner

type Keeper struct {
	ID             int64
	Boards         int
	HasLease, IsUs bool
}

func AsKeeperOf(ctx context.Context, uids ...string) context.Context {
	return (*AgentOwner)(nil).Fence(ctx, uids...)
}
func (s *Store) Keepers(ctx context.Context) (keepers []Keeper, err error) {
	servers, err := NewAgentOwner(s).Servers(ctx)
	for _, server := range servers {
		keepers = append(keepers, Keeper{server.ID, server.Agents, server.HasLease, server.IsSelf})
	}
	return keepers, err
}
func (s *Store) NextTicket(ctx context.Context) (int64, error) {
	return NewAgentOwner(s).NextTicket(ctx)
}
func (s *Store) KeepAgents(ctx context.Context, a []Agent) (map[string]bool, error) {
	return NewAgentOwner(s).Acquire(ctx, a)
}
func (s *Store) AdoptAgents(ctx context.Context, from int64) error {
	return NewAgentOwner(s).AdoptFrom(ctx, from)
}
func (s *Store) ForgetAgent(ctx context.Context, uid string) error {
	return NewAgentOwner(s).Forget(ctx, uid)
}
func (s *Store) Agents(ctx context.Context) (own, others map[string]string, err error) {
	return NewAgentOwner(s).Agents(ctx)
}
func (s *Store) HasLease() bool { return NewAgentOwner(s).HasLease() }
func (s *Store) FirstTagged(ctx context.Context, tag Tag) (Key, bool, error) {
	return s.Tags().First(ctx, tag)
}
func (s *Store) IsTagged(ctx context.Context, tag Tag) (bool, error) { return s.Tags().Has(ctx, tag) }
func (s *Store) EachTagged(ctx context.Context, q TagQuery, visit func([]Tagged) error) error {
	return s.Tags().EachPage(ctx, q, visit)
}
func (s *Store) AwaitTagChanges(ctx context.Context, after int64) (int64, error) {
	return s.Tags().AwaitChanges(ctx, after)
}
func (s *Store) TagChanges(ctx context.Context, after, through int64, maxBytes int) ([]Change, int64, error) {
	return s.Tags().Changes(ctx, after, through, maxBytes)
}
func (s *Store) SavedUptime() time.Duration           { return s.Clock().Saved() }
func (s *Store) SaveUptime(ctx context.Context) error { return s.Clock().Save(ctx) }
func (s *Store) WrittenBy(ctx context.Context, resource string, uptime time.Duration, from string) (Page, error) {
	return s.Clock().WrittenBy(ctx, resource, uptime, from)
}
func (s *Store) OldestWrite(ctx context.Context, resource string) (time.Duration, error) {
	return s.Clock().OldestWrite(ctx, resource)
}
func (s *Store) FollowClusterConfig(ctx context.Context, take func(ClusterConfig) error) error {
	return s.Cluster().FollowConfig(ctx, take)
}
func (s *Store) WhileInContact() context.Context { return s.Cluster().WhileConnected() }
func (s *Store) GetHidden(ctx context.Context, key Key) (Record, error) {
	return s.Hidden().Get(ctx, key)
}
func (s *Store) DeleteHidden(ctx context.Context, namespace string) error {
	return s.Hidden().DeleteNamespace(ctx, namespace)
}
func (s *Store) KnownDamaged() []Key { return s.Integrity().KnownDamaged() }
func (s *Store) ConfirmAbsent(ctx context.Context, key Key) error {
	return s.Integrity().ConfirmAbsent(ctx, key)
}
