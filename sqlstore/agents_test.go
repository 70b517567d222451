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
	own, others, err := s.Agents(t.Context())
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
		return must(s.KeepAgents(ctx, []Agent{{UID: "u", Name: "a", Ticket: ticket}}))["u"]
	}
	older, newer := must(second.NextTicket(ctx)), must(first.NextTicket(ctx))
	got := []bool{gets(first, 0), gets(second, 0), gets(second, older), gets(first, newer), gets(first, newer), gets(second, older)}
	if want := []bool{true, false, true, true, true, false}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	wantKept(t, first, "map[u:a] map[]")
	wantKept(t, second, "map[] map[u:a]")

	_, err := second.Commit(AsKeeperOf(ctx, "u"), put(thing("a"), 0, "{}"))
	wantError(t, err, ErrNotKept)
	_, err = first.Commit(AsKeeperOf(ctx, "u", "unrecorded"), put(thing("a"), 0, "{}"))
	wantError(t, err, ErrNotKept)
	must(first.Commit(AsKeeperOf(ctx, "u"), put(thing("a"), 0, "{}")))

	check(t, first.ForgetAgent(ctx, "u"))
	wantKept(t, first, "map[] map[]")
}

func TestInteropBoardsAreAdoptedOnlyFromAStoreWithoutItsLease(t *testing.T) {
	t.Parallel()
	ctx, shared := t.Context(), Options{URL: postgres.Needed(t)}
	open(t, Options{URL: postgres.Needed(t)}) // another cluster in the same database
	leaving, stop := open(t, shared)
	staying, _ := open(t, shared)
	must(leaving.KeepAgents(ctx, []Agent{{UID: "u", Name: "a"}, {UID: "v", Name: "b"}}))
	other, us := Keeper{ID: leaving.sharing.id, Boards: 2, HasLease: true}, Keeper{ID: staying.sharing.id, HasLease: true, IsUs: true}
	areKeepers := func() bool {
		keepers := must(staying.Keepers(ctx))
		return len(keepers) == 2 && slices.Contains(keepers, other) && slices.Contains(keepers, us)
	}
	eventually(t, "both hold their leases", areKeepers)
	check(t, staying.AdoptAgents(ctx, other.ID))
	wantKept(t, staying, "map[] map[u:a v:b]")

	stop()
	other.HasLease = false
	eventually(t, "the lease has ended", areKeepers)
	check(t, staying.AdoptAgents(ctx, other.ID))
	wantKept(t, staying, "map[u:a v:b] map[]")
}
