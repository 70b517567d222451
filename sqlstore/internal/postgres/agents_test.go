//go:build interop

package postgres_test

import (
	"fmt"
	"slices"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func wantOwned(t *testing.T, s *Store, want string) {
	t.Helper()
	own, others, err := NewAgentOwner(s).Agents(t.Context())
	Check(t, err)
	if fmt.Sprint(own, others) != want {
		t.Fatalf("its own boards and the others are %v %v, want %s", own, others, want)
	}
}

func TestInteropAnAgentIsOwnedWhereItsNewestSocketLeads(t *testing.T) {
	t.Parallel()
	ctx, shared := t.Context(), Options{URL: pgtest.Needed(t)}
	first, _ := Start(t, shared)
	second, _ := Start(t, shared)
	gets := func(s *Store, ticket int64) bool {
		return Must(NewAgentOwner(s).Acquire(ctx, []Agent{{UID: "u", Name: "a", Ticket: ticket}}))["u"]
	}
	older, newer := Must(NewAgentOwner(second).NextTicket(ctx)), Must(NewAgentOwner(first).NextTicket(ctx))
	got := []bool{gets(first, 0), gets(second, 0), gets(second, older), gets(first, newer), gets(first, newer), gets(second, older)}
	if want := []bool{true, false, true, true, true, false}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	wantOwned(t, first, "map[u:a] map[]")
	wantOwned(t, second, "map[] map[u:a]")

	_, err := second.Commit(NewAgentOwner(second).Fence(ctx, "u"), Put(Thing("a"), 0, "{}"))
	WantError(t, err, ErrNotOwner)
	_, err = first.Commit(NewAgentOwner(first).Fence(ctx, "u", "unrecorded"), Put(Thing("a"), 0, "{}"))
	WantError(t, err, ErrNotOwner)
	Must(first.Commit(NewAgentOwner(first).Fence(ctx, "u"), Put(Thing("a"), 0, "{}")))

	Check(t, NewAgentOwner(first).Forget(ctx, "u"))
	wantOwned(t, first, "map[] map[]")
}

func TestInteropAgentsAreAdoptedOnlyFromAStoreWithoutItsLease(t *testing.T) {
	t.Parallel()
	ctx, shared := t.Context(), Options{URL: pgtest.Needed(t)}
	Start(t, Options{URL: pgtest.Needed(t)}) // another cluster in the same database
	leaving, stop := Start(t, shared)
	staying, _ := Start(t, shared)
	Must(NewAgentOwner(leaving).Acquire(ctx, []Agent{{UID: "u", Name: "a"}, {UID: "v", Name: "b"}}))
	other := AgentServer{ID: databaseOf(leaving).ServerID(), Agents: 2, HasLease: true}
	us := AgentServer{ID: databaseOf(staying).ServerID(), HasLease: true, IsSelf: true}
	areServers := func() bool {
		servers := Must(NewAgentOwner(staying).Servers(ctx))
		return len(servers) == 2 && slices.Contains(servers, other) && slices.Contains(servers, us)
	}
	Eventually(t, "both hold their leases", areServers)
	Check(t, NewAgentOwner(staying).AdoptFrom(ctx, other.ID))
	wantOwned(t, staying, "map[] map[u:a v:b]")

	stop()
	other.HasLease = false
	Eventually(t, "the lease has ended", areServers)
	Check(t, NewAgentOwner(staying).AdoptFrom(ctx, other.ID))
	wantOwned(t, staying, "map[u:a v:b] map[]")
}
