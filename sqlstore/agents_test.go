//go:build interop

package sqlstore

import (
	"fmt"
	"slices"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
)

func wantKept(t *testing.T, s *Store, want string) {
	t.Helper()
	own, others, err := NewAgentOwner(s).Agents(t.Context())
	if check(t, err); fmt.Sprint(own, others) != want {
		t.Fatalf("its own boards and the others are %v %v, want %s", own, others, want)
	}
}

func TestInteropABoardIsKeptWhereItsNewestSocketLeads(t *testing.T) {
	t.Parallel()
	ctx, shared := t.Context(), Options{URL: postgres.Needed(t)}
	first, _ := open(t, shared)
	second, _ := open(t, shared)
	gets := func(s *Store, ticket int64) bool {
		return must(NewAgentOwner(s).Acquire(ctx, []Agent{{UID: "u", Name: "a", Ticket: ticket}}))["u"]
	}
	older, newer := must(NewAgentOwner(second).NextTicket(ctx)), must(NewAgentOwner(first).NextTicket(ctx))
	got := []bool{gets(first, 0), gets(second, 0), gets(second, older), gets(first, newer), gets(first, newer), gets(second, older)}
	if want := []bool{true, false, true, true, true, false}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	wantKept(t, first, "map[u:a] map[]")
	wantKept(t, second, "map[] map[u:a]")

	_, err := second.Commit(NewAgentOwner(second).Fence(ctx, "u"), put(thing("a"), 0, "{}"))
	wantError(t, err, ErrNotOwner)
	_, err = first.Commit(NewAgentOwner(first).Fence(ctx, "u", "unrecorded"), put(thing("a"), 0, "{}"))
	wantError(t, err, ErrNotOwner)
	must(first.Commit(NewAgentOwner(first).Fence(ctx, "u"), put(thing("a"), 0, "{}")))

	check(t, NewAgentOwner(first).Forget(ctx, "u"))
	wantKept(t, first, "map[] map[]")
}

func TestInteropBoardsAreAdoptedOnlyFromAStoreWithoutItsLease(t *testing.T) {
	t.Parallel()
	ctx, shared := t.Context(), Options{URL: postgres.Needed(t)}
	open(t, Options{URL: postgres.Needed(t)}) // another cluster in the same database
	leaving, stop := open(t, shared)
	staying, _ := open(t, shared)
	must(NewAgentOwner(leaving).Acquire(ctx, []Agent{{UID: "u", Name: "a"}, {UID: "v", Name: "b"}}))
	other, us := AgentServer{ID: leaving.sharing.id, Agents: 2, HasLease: true}, AgentServer{ID: staying.sharing.id, HasLease: true, IsSelf: true}
	areKeepers := func() bool {
		keepers := must(NewAgentOwner(staying).Servers(ctx))
		return len(keepers) == 2 && slices.Contains(keepers, other) && slices.Contains(keepers, us)
	}
	eventually(t, "both hold their leases", areKeepers)
	check(t, NewAgentOwner(staying).AdoptFrom(ctx, other.ID))
	wantKept(t, staying, "map[] map[u:a v:b]")

	stop()
	other.HasLease = false
	eventually(t, "the lease has ended", areKeepers)
	check(t, NewAgentOwner(staying).AdoptFrom(ctx, other.ID))
	wantKept(t, staying, "map[u:a v:b] map[]")
}
