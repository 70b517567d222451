//go:build interop

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

// campaign returns the context of each term that a store wins, until the end of the test.
func campaign(t *testing.T, s *Store, election string) <-chan context.Context {
	terms := make(chan context.Context, 8)
	var leading sync.WaitGroup
	leading.Go(func() {
		_ = s.LeadIn(t.Context(), election, func(ctx context.Context) error {
			terms <- ctx
			<-ctx.Done()
			return nil
		})
	})
	t.Cleanup(leading.Wait)
	return terms
}

func renewUntilLeading(t *testing.T, s *Store, terms <-chan context.Context) context.Context {
	Eventually(t, "the store leads", func() bool { return databaseOf(s).RenewLease(t.Context()) == nil && len(terms) > 0 })
	return <-terms
}

func TestInteropAFrozenLeadersWritesFailInTheCommit(t *testing.T) {
	t.Parallel()
	for name, election := range map[string]string{"the default election": "", "a named election": "manifests"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := pgtest.Needed(t)
			frozen := idle(t, url) // it renews its lease only when the test does
			runWriterOnly(t, frozen)
			terms := campaign(t, frozen, election)
			firstTerm := renewUntilLeading(t, frozen, terms)
			Must(frozen.Commit(firstTerm, Put(Thing("while leading"), 0, "0")))

			// The lease is no longer renewed, so PostgreSQL ends it, and the other store takes over.
			successor, stop := Start(t, onPostgres(url))
			Must(successor.Commit(<-campaign(t, successor, election), Put(Thing("by the successor"), 0, "0")))
			if firstTerm.Err() != nil {
				t.Fatal("the frozen store has noticed, so nothing is tested")
			}
			stale := Put(Thing("stale"), 0, "0")
			_, err := frozen.Commit(firstTerm, stale)
			WantError(t, err, ErrNotLeader)
			Equal(t, "the error is transient", IsTransient(err), true)
			_, err = successor.Get(t.Context(), stale.Record.Key)
			WantError(t, err, ErrNotFound)
			Must(frozen.Commit(t.Context(), Put(Thing("for a client"), 0, "0")))

			// Leading again does not revive what was decided in the first term.
			stop()
			secondTerm := renewUntilLeading(t, frozen, terms)
			_, err = frozen.Commit(context.WithoutCancel(firstTerm), stale)
			WantError(t, err, ErrNotLeader)
			Must(frozen.Commit(secondTerm, stale))
		})
	}
}

func TestInteropAWriteMustPassEveryFenceAndFailsAlone(t *testing.T) {
	t.Parallel()
	url := pgtest.Needed(t)
	s := idle(t, url)
	owner := NewAgentOwner(s)
	Must(owner.Acquire(t.Context(), []Agent{{UID: "own", Name: "a"}}))
	leading := renewUntilLeading(t, s, campaign(t, s, ""))

	// The writer is not running yet, so these gather into one batch.
	var writing sync.WaitGroup
	for i, want := range []struct {
		agent string
		err   error
	}{{"own", nil}, {"foreign", ErrNotOwner}, {"own", nil}} {
		writing.Go(func() {
			if _, err := s.Commit(owner.Fence(leading, want.agent), Put(Thing(fmt.Sprint(i)), 0, "0")); !errors.Is(err, want.err) {
				t.Errorf("write %d: got %v, want %v", i, err, want.err)
			}
		})
		Eventually(t, "the write is queued", func() bool { return s.Health().QueuedWrites > i })
	}
	runWriterOnly(t, s)
	writing.Wait()

	// Adding the owner's fence has kept the leader's.
	Check(t, pgtest.Exec(url, fmt.Sprintf(`
		SELECT pg_terminate_backend(pid, 30000) FROM pg_locks WHERE classid::integer = %d AND objid::integer = %d`,
		databaseOf(s).Schema(), databaseOf(s).ServerID())))
	_, err := s.Commit(owner.Fence(leading, "own"), Put(Thing("late"), 0, "0"))
	WantError(t, err, ErrNotLeader)
}
