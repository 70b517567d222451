//go:build interop

package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
)

func awaitDatabase(t *testing.T, s *Store) {
	t.Helper()
	eventually(t, "the database is back", func() bool { return s.Sync(t.Context()) == nil })
}

func TestInteropACommitWithoutAnAnswerIsReportedAndNotTriedAgain(t *testing.T) {
	t.Parallel()
	relay, ctx := postgres.NewRelay(t, postgres.Needed(t)), t.Context()
	s, _ := open(t, onPostgres(relay.URL))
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
		_, err := s.Commit(ctx, put(thing("name-marker"), 0, `"body-marker"`))
		wantError(t, err, c.commit)
		awaitDatabase(t, s)
		_, err = s.Get(ctx, thing("name-marker"))
		wantError(t, err, c.reread)
	}
	must(s.Commit(ctx, put(thing("next"), 0, "0")))
	seen := 0
	check(t, things.Read(ctx, func(changes []Change) { seen += len(changes) }))
	if seen != 2 {
		t.Errorf("the follower saw %d changes", seen)
	}
}

func TestInteropNoConnectionFromBeforeARestartIsSelfedAfterIt(t *testing.T) {
	t.Parallel()
	database, ctx := postgres.Own(t), t.Context()
	s, _ := open(t, onPostgres(database.URL))
	must(s.Commit(ctx, put(thing("a"), 0, "0")))
	for _, end := range []func() error{database.Stop, database.Crash} {
		must(s.Get(ctx, thing("a")))
		check(t, end())
		wantError(t, s.Sync(ctx), ErrUnavailable)
		check(t, database.Resume())
		awaitDatabase(t, s)
		must(s.Commit(ctx, put(thing("a"), must(s.Get(ctx, thing("a"))).Revision, "0")))
	}
	if changes := namesAfter(t, s, 0); len(changes) != 3 {
		t.Errorf("got the changes %q", changes)
	}
}

func TestInteropOneStoreLeadsAtATimeAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	url := postgres.Needed(t)
	relay := postgres.NewRelay(t, url)
	var leader atomic.Value
	leader.Store("")
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	join := func(name, url string) (leave func()) {
		s, stop := open(t, onPostgres(url))
		ctx, resign := context.WithCancel(t.Context())
		var leading sync.WaitGroup
		leading.Go(func() {
			check(t, s.Lead(ctx, func(ctx context.Context) error {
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
	await := func(name string) { eventually(t, name+" leads", func() bool { return leader.Load() == name }) }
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
	stores := several(t, 2, onPostgres(postgres.Needed(t)))
	err := stores[0].writer.transact(t.Context(), func(db session) error {
		check(t, db.link.flush())
		must(stores[1].Commit(t.Context(), put(thing("a"), 0, "0")))
		return db.send(`DELETE FROM log`)
	})
	if _, missing := stores[1].Get(t.Context(), thing("a")); err == nil || missing != nil {
		t.Errorf("the frozen store went on: %v, %v", err, missing)
	}
}

func TestInteropRevisionsThatTheDatabaseHasLostAreNotGivenOutAgain(t *testing.T) {
	t.Parallel()
	for _, reused := range []int{0, 2} { // by a store that had not seen them
		url, ctx := postgres.Needed(t), t.Context()
		writer, stop := open(t, onPostgres(url))
		must(writer.Commit(ctx, put(thing("kept"), 0, "0")))
		lost := must(writer.Commit(ctx, put(thing("lost"), 0, "0")))
		stop()
		witness := idle(t, url)
		things := witness.Follow("things", func() {})
		check(t, postgres.Exec(url, `DELETE FROM log WHERE revision = 2; DELETE FROM latest WHERE revision = 2`))
		writer, _ = open(t, onPostgres(url))
		for i := range reused {
			must(writer.Commit(ctx, put(thing(fmt.Sprint(i)), 0, "0")))
		}
		oldest, _, err := witness.Bounds(ctx)
		if check(t, err); oldest <= lost+int64(reused) || must(writer.Commit(ctx, put(thing("later"), 0, "0"))) != oldest+1 {
			t.Errorf("history starts at %d", oldest)
		}
		wantError(t, things.Read(ctx, nil), ErrCompacted)
		must(witness.Get(ctx, thing("kept")))
		check(t, witness.Check(ctx))
	}
}

func TestInteropAStoreThatFreezesInTheMiddleOfABatchLosesTheWriteLock(t *testing.T) {
	t.Parallel()
	url := postgres.Needed(t)
	relay := postgres.NewRelay(t, url)
	frozen := idle(t, relay.URL)
	other, _ := open(t, onPostgres(url))
	write := func(marker string) error {
		return frozen.writer.transact(t.Context(), func(db session) error {
			defer db.takeTime()()
			check(t, db.link.flush())
			return errors.Join(db.send(`SELECT ?`, "first"), db.send(`SELECT ?`, marker), db.link.flush())
		})
	}
	check(t, write("to prepare the statements"))
	relay.Ignore("the-marker")
	ended := make(chan error, 1)
	go func() { ended <- write("the-marker") }()
	for i := 0; len(ended) == 0; i++ {
		if _, err := other.Commit(t.Context(), put(thing(fmt.Sprint(i)), 0, "0")); err != nil {
			wantError(t, err, ErrUnavailable)
			must(other.Commit(t.Context(), put(thing(fmt.Sprint(i)), 0, "0")))
		}
	}
	wantError(t, <-ended, ErrUnavailable)
}

func TestInteropAnOrdinaryUserWithFewConnectionsOnAnOldCluster(t *testing.T) {
	t.Parallel()
	database := postgres.Own(t)
	check(t, errors.Join(database.Stop(), database.Run("pg_resetwal", "--next-oid=3000000000"), database.Resume()))
	check(t, postgres.Exec(database.URL, `CREATE USER plain PASSWORD 'p'; CREATE SCHEMA AUTHORIZATION plain`))
	_, place, _ := strings.Cut(database.URL, "@")
	url := "postgres://plain:p@" + place
	s, _ := open(t, onPostgres(url))
	must(s.Commit(t.Context(), put(thing("a"), 0, "0")))
	eventually(t, "it listens", func() bool {
		return scalar(t, s.readers, `SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN %'`) == "1"
	})
	check(t, errors.Join(s.Sync(t.Context()), postgres.Exec(database.URL, `ALTER USER plain CONNECTION LIMIT 1`)))
	var reading sync.WaitGroup
	for range 2 * postgresConnections {
		reading.Go(func() {
			for range 20 {
				if _, err := s.Get(t.Context(), thing("a")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if reading.Wait(); s.sharing.losses.Load() != 0 {
		t.Error("connections were given up")
	}
}
