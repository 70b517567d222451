//go:build interop

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func awaitDatabase(t *testing.T, s *Store) {
	t.Helper()
	Eventually(t, "the database is back", func() bool { return s.Sync(t.Context()) == nil })
}

func TestInteropACommitWithoutAnAnswerIsReportedAndNotTriedAgain(t *testing.T) {
	t.Parallel()
	relay, ctx := pgtest.NewRelay(t, pgtest.Needed(t)), t.Context()
	s, _ := Start(t, onPostgres(relay.URL))
	things := s.Follow("things", func() {})
	for _, c := range []struct {
		lose           func(string)
		marker         string
		commit, reread error
	}{
		{relay.LoseAnswer, "name", ErrUnavailable, ErrNotFound}, // the read before the commit
		{relay.LoseRequest, "body", ErrUnknownOutcome, ErrNotFound},
		{relay.LoseAnswer, "body", ErrUnknownOutcome, nil},
	} {
		c.lose(c.marker + "-marker")
		_, err := s.Commit(ctx, Put(Thing("name-marker"), 0, `"body-marker"`))
		WantError(t, err, c.commit)
		awaitDatabase(t, s)
		_, err = s.Get(ctx, Thing("name-marker"))
		WantError(t, err, c.reread)
	}
	Must(s.Commit(ctx, Put(Thing("next"), 0, "0")))
	seen := 0
	Check(t, things.Read(ctx, func(changes []Change) { seen += len(changes) }))
	if seen != 2 {
		t.Errorf("the follower saw %d changes", seen)
	}
}

func TestInteropNoConnectionFromBeforeARestartIsUsedAfterIt(t *testing.T) {
	t.Parallel()
	database, ctx := pgtest.Own(t), t.Context()
	s, _ := Start(t, onPostgres(database.URL))
	Must(s.Commit(ctx, Put(Thing("a"), 0, "0")))
	for _, end := range []func() error{database.Stop, database.Crash} {
		Must(s.Get(ctx, Thing("a")))
		Check(t, end())
		WantError(t, s.Sync(ctx), ErrUnavailable)
		Check(t, database.Resume())
		awaitDatabase(t, s)
		Must(s.Commit(ctx, Put(Thing("a"), Must(s.Get(ctx, Thing("a"))).Revision, "0")))
	}
	if changes := namesAfter(t, s, 0); len(changes) != 3 {
		t.Errorf("got the changes %q", changes)
	}
}

func TestInteropOneStoreLeadsAtATimeAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	url := pgtest.Needed(t)
	relay := pgtest.NewRelay(t, url)
	var leader atomic.Value
	leader.Store("")
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	join := func(name, url string) (leave func()) {
		s, stop := Start(t, onPostgres(url))
		ctx, resign := context.WithCancel(t.Context())
		var leading sync.WaitGroup
		leading.Go(func() {
			Check(t, s.Lead(ctx, func(ctx context.Context) error {
				if !leader.CompareAndSwap("", name) {
					t.Errorf("%s leads beside %s", name, leader.Load())
				}
				<-ctx.Done()
				leader.Store("")
				return nil
			}))
		})
		running.Go(leading.Wait)
		return func() { resign(); leading.Wait(); stop() }
	}
	await := func(name string) { Eventually(t, name+" leads", func() bool { return leader.Load() == name }) }
	join("first", relay.URL)
	await("first")
	leave := join("second", url)
	resume := relay.Silence()
	defer resume()
	await("second")
	resume()
	leave()
	await("first")
}

func TestInteropAStoreThatFreezesWithTheWriteLockLosesIt(t *testing.T) {
	t.Parallel()
	stores := several(t, 2, onPostgres(pgtest.Needed(t)))
	err := Writer(stores[0]).Transact(t.Context(), func(db backend.Conn) error {
		Check(t, db.Flush())
		Must(stores[1].Commit(t.Context(), Put(Thing("a"), 0, "0")))
		return db.Queue(`DELETE FROM log`)
	})
	if _, missing := stores[1].Get(t.Context(), Thing("a")); err == nil || missing != nil {
		t.Errorf("the frozen store went on: %v, %v", err, missing)
	}
}

func TestInteropRevisionsThatTheDatabaseHasLostAreNotGivenOutAgain(t *testing.T) {
	t.Parallel()
	for _, reused := range []int{0, 2} { // by a store that had not seen them
		url, ctx := pgtest.Needed(t), t.Context()
		writer, stop := Start(t, onPostgres(url))
		Must(writer.Commit(ctx, Put(Thing("kept"), 0, "0")))
		lost := Must(writer.Commit(ctx, Put(Thing("lost"), 0, "0")))
		stop()
		witness := idle(t, url)
		things := witness.Follow("things", func() {})
		Check(t, pgtest.Exec(url, `DELETE FROM log WHERE revision = 2; DELETE FROM latest WHERE revision = 2`))
		writer, _ = Start(t, onPostgres(url))
		for i := range reused {
			Must(writer.Commit(ctx, Put(Thing(fmt.Sprint(i)), 0, "0")))
		}
		oldest, _, err := witness.Bounds(ctx)
		Check(t, err)
		if oldest <= lost+int64(reused) || Must(writer.Commit(ctx, Put(Thing("later"), 0, "0"))) != oldest+1 {
			t.Errorf("history starts at %d", oldest)
		}
		WantError(t, things.Read(ctx, nil), ErrCompacted)
		Must(witness.Get(ctx, Thing("kept")))
		Check(t, witness.Check(ctx))
	}
}

func TestInteropAStoreThatFreezesInTheMiddleOfABatchLosesTheWriteLock(t *testing.T) {
	t.Parallel()
	url := pgtest.Needed(t)
	relay := pgtest.NewRelay(t, url)
	frozen := idle(t, relay.URL)
	other, _ := Start(t, onPostgres(url))
	write := func(marker string) error {
		return Writer(frozen).Transact(t.Context(), func(db backend.Conn) error {
			defer db.DisableTimeouts()()
			Check(t, db.Flush())
			return errors.Join(db.Queue(`SELECT ?`, "first"), db.Queue(`SELECT ?`, marker), db.Flush())
		})
	}
	Check(t, write("to prepare the statements"))
	relay.Ignore("the-marker")
	ended := make(chan error, 1)
	go func() { ended <- write("the-marker") }()
	for i := 0; len(ended) == 0; i++ {
		if _, err := other.Commit(t.Context(), Put(Thing(fmt.Sprint(i)), 0, "0")); err != nil {
			WantError(t, err, ErrUnavailable)
			Must(other.Commit(t.Context(), Put(Thing(fmt.Sprint(i)), 0, "0")))
		}
	}
	WantError(t, <-ended, ErrUnavailable)
}

func TestInteropAnOrdinaryUserWithFewConnectionsOnAnOldCluster(t *testing.T) {
	t.Parallel()
	database := pgtest.Own(t)
	Check(t, errors.Join(database.Stop(), database.Run("pg_resetwal", "--next-oid=3000000000"), database.Resume()))
	Check(t, pgtest.Exec(database.URL, `CREATE USER plain PASSWORD 'p'; CREATE SCHEMA AUTHORIZATION plain`))
	_, place, _ := strings.Cut(database.URL, "@")
	url := "postgres://plain:p@" + place
	s, _ := Start(t, onPostgres(url))
	Must(s.Commit(t.Context(), Put(Thing("a"), 0, "0")))
	Eventually(t, "it listens", func() bool {
		return Scalar(t, Readers(s), `SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN %'`) == "1"
	})
	Check(t, errors.Join(s.Sync(t.Context()), pgtest.Exec(database.URL, `ALTER USER plain CONNECTION LIMIT 1`)))
	var reading sync.WaitGroup
	for range 2 * postgres.ReadConnections {
		reading.Go(func() {
			for range 20 {
				if _, err := s.Get(t.Context(), Thing("a")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	reading.Wait()
	if databaseOf(s).Generation().Load() != 0 {
		t.Error("connections were given up")
	}
}
