//go:build interop

package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

func onPostgres(url string) Options { return Options{URL: url, Logger: slog.New(slog.DiscardHandler)} }

func databaseOf(s *Store) *postgres.Database { return InternalsOf(s).Database.(*postgres.Database) }

// adminPool returns a connection that shows whatever PostgreSQL does, and that holds no lock.
func adminPool(t *testing.T, url string) *backend.Pool {
	admin := Must(postgres.Connect(t.Context(), url))
	t.Cleanup(func() { Check(t, admin.Close()) })
	return admin.Pool()
}

// several opens stores together, as servers do that get their power back at once.
func several(t *testing.T, count int, options Options) []*Store {
	stores, errs := make([]*Store, count), make([]error, count)
	var opening sync.WaitGroup
	for i := range stores {
		opening.Go(func() { stores[i], errs[i] = Open(t.Context(), options) })
	}
	opening.Wait()
	Check(t, errors.Join(errs...))
	for _, s := range stores {
		Run(t, s)
	}
	return stores
}

// idle returns a store that hears of nothing until it is asked to.
func idle(t *testing.T, url string) *Store { return idleWith(t, onPostgres(url)) }

// runWriterOnly lets an idle store commit, with none of its background work.
func runWriterOnly(t *testing.T, s *Store) {
	var writing sync.WaitGroup
	writing.Go(func() { InternalsOf(s).RunWriter(t.Context()) })
	t.Cleanup(writing.Wait)
}

func idleWith(t *testing.T, options Options) *Store {
	s := Must(Open(t.Context(), options))
	t.Cleanup(func() { Check(t, s.Close()) })
	return s
}

func TestInteropRevisionsShowInOrderAndNoUpdateIsLost(t *testing.T) {
	t.Parallel()
	const writersEach, writesEach = 4, 40
	stores, ctx := several(t, 4, onPostgres(pgtest.Needed(t))), t.Context()
	Must(stores[0].Commit(ctx, Put(Thing("counter"), 0, "0")))
	var running sync.WaitGroup
	for i, s := range stores {
		for writer := range writersEach {
			running.Go(func() {
				for n := range writesEach {
					Must(s.Commit(ctx, Put(Thing(fmt.Sprint(i, writer, n)), 0, "0")))
					for err := ErrConflict; err != nil && n%10 == 0; {
						WantError(t, err, ErrConflict)
						r := Must(s.Get(ctx, Thing("counter")))
						_, err = s.Commit(ctx, Put(r.Key, r.Revision, strconv.Itoa(Must(strconv.Atoi(string(r.Body)))+1)))
					}
				}
			})
		}
	}
	increments := len(stores) * writersEach * writesEach / 10
	for seen, last := int64(0), int64(1+11*increments); seen < last; {
		_, head, err := stores[0].Bounds(ctx)
		Check(t, err)
		query := ChangeQuery{After: seen, Through: head, Resources: []string{"things"}, MaxBytes: 1 << 20}
		changes, through, err := stores[0].Changes(ctx, query)
		Check(t, err)
		if int64(len(changes)) != through-seen {
			t.Fatalf("there are %d changes from %d to %d", len(changes), seen, through)
		}
		seen = through
	}
	running.Wait()
	if got := string(Must(stores[1].Get(ctx, Thing("counter"))).Body); got != strconv.Itoa(increments) {
		t.Errorf("the counter is %s, want %d", got, increments)
	}
	Check(t, stores[2].Check(ctx))
}

func TestInteropAnExclusiveTagGoesToOneWriteOfAllStores(t *testing.T) {
	t.Parallel()
	stores := several(t, 3, onPostgres(pgtest.Needed(t)))
	for round := range 20 {
		var winners atomic.Int64
		var running sync.WaitGroup
		for i := range 4 * len(stores) {
			running.Go(func() {
				w := Put(Thing(fmt.Sprint(round, "-", i)), 0, "0")
				w.Record.Fields = NewAttributes(map[string]string{string(ExclusiveTag(fmt.Sprint(round))): ""})
				if _, err := stores[i%len(stores)].Commit(t.Context(), w); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, ErrTaken) {
					t.Error(err)
				}
			})
		}
		running.Wait()
		if winners.Load() != 1 {
			t.Fatalf("%d writes got the tag", winners.Load())
		}
	}
}

func TestInteropWritesThatComeDuringTheWaitForTheLockShareTheCommit(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.Needed(t), t.Context()
	commits := make(chan int, 4)
	options := onPostgres(url)
	options.OnCommit = func(writes int, _ time.Duration) { commits <- writes }
	s, holder := idleWith(t, options), idle(t, url)
	runWriterOnly(t, s) // so that nothing else asks for the lock
	Must(s.Commit(ctx, Put(Thing("old"), 0, "0")))
	<-commits

	var writing sync.WaitGroup
	write := func(name string, want error) {
		writing.Go(func() {
			if _, err := s.Commit(ctx, Put(Thing(name), 0, "1")); !errors.Is(err, want) {
				t.Errorf("the create of %s got %v, want %v", name, err, want)
			}
		})
	}
	Check(t, Writer(holder).Transact(ctx, func(db backend.Conn) error {
		defer db.DisableTimeouts()()
		Check(t, db.Flush())
		write("first", nil)
		waiters := fmt.Sprint(`SELECT count(*) FROM pg_locks WHERE NOT granted AND classid::integer = `, databaseOf(s).Schema())
		Eventually(t, "a write waits for the lock", func() bool { return Scalar(t, Readers(s), waiters) == "1" })
		write("late", nil)
		write("old", ErrConflict)
		Eventually(t, "two more are queued", func() bool { return s.Health().QueuedWrites == 2 })
		return nil
	}))
	writing.Wait()
	if got := <-commits; got != 3 {
		t.Errorf("the commit had %d writes, want 3", got)
	}
}

func TestInteropSyncBringsFollowersAndUptimeUpToDate(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.Needed(t), t.Context()
	writer, _ := Start(t, onPostgres(url))
	reader := idle(t, url)
	things, others := reader.Follow("things", func() {}), reader.Follow("others", func() {})
	InternalsOf(writer).State.Clock.CatchUp(time.Hour.Milliseconds())
	revision := Must(writer.Commit(ctx, Put(Thing("a"), 0, "0")))
	Check(t, reader.Sync(ctx))
	if !things.IsBehind() || others.IsBehind() || reader.Clock().Saved() < time.Hour || reader.Uptime() < time.Hour {
		t.Fatalf("behind: %v and %v; uptime %v", things.IsBehind(), others.IsBehind(), reader.Uptime())
	}
	Check(t, things.Read(ctx, func([]Change) {}))

	// A read must not show what the followers have not been told of.
	revision = Must(writer.Commit(ctx, Put(Thing("a"), revision, "1")))
	Must(reader.Get(ctx, Thing("a")))
	if !things.IsBehind() {
		t.Error("a get was ahead of the follower")
	}

	// What compaction has taken may have been of any resource.
	revision = Must(writer.Commit(ctx, Drop(Thing("a"), revision)))
	Check(t, Writer(writer).Transact(ctx, func(db backend.Conn) error { return tables.SkipTo(db, revision) }))
	Check(t, reader.Sync(ctx))
	WantError(t, others.Read(ctx, nil), ErrCompacted)
}

func TestInteropAStoreThatHasBeenAwayForLongMissesNothing(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.Needed(t), t.Context()
	writer, _ := Start(t, onPostgres(url))
	reader := idle(t, url)
	early := reader.Follow("early", func() {})
	Must(writer.Commit(ctx, Put(Key{Resource: "early", Name: "a"}, 0, "0")))
	var running sync.WaitGroup
	for i := range backend.MaxRowsPerRead {
		running.Go(func() { Must(writer.Commit(ctx, Put(Thing(fmt.Sprint(i)), 0, "0"))) })
	}
	running.Wait()
	Check(t, reader.Sync(ctx))
	seen := 0
	Check(t, early.Read(ctx, func(changes []Change) { seen += len(changes) }))
	if seen != 1 {
		t.Errorf("the follower saw %d changes", seen)
	}
}

func TestInteropEitherANotificationOrTheTimerMovesTheHead(t *testing.T) {
	t.Parallel()
	url := pgtest.Needed(t)
	writer, _ := Start(t, onPostgres(url))
	for name, loop := range map[string]func(*postgres.Database, context.Context){
		"notification": (*postgres.Database).Listen,
		"timer":        (*postgres.Database).Poll,
	} {
		reader := idle(t, url)
		ctx, stop := context.WithTimeout(t.Context(), postgres.RelistenInterval/2) // before the listener would look by itself
		var running sync.WaitGroup
		running.Go(func() { loop(databaseOf(reader), ctx) })
		for i := range 2 {
			revision := Must(writer.Commit(t.Context(), Put(Thing(fmt.Sprint(name, i)), 0, "0")))
			Eventually(t, "the head is moved by the "+name, func() bool { return InternalsOf(reader).State.Knows(revision) })
		}
		stop()
		running.Wait()
	}
}

func TestInteropAKeyTooLongToIndexFailsAlone(t *testing.T) {
	t.Parallel()
	s, _ := Start(t, onPostgres(pgtest.Needed(t)))
	var noise strings.Builder // which does not compress
	for noise.Len() < 2*postgres.MaxIndexEntry {
		noise.WriteString(rand.Text())
	}
	for over, want := range []error{nil, ErrKeyTooLong} {
		length := postgres.MaxIndexEntry - len("things"+"ns/") + over
		_, err := s.Commit(t.Context(), Put(Thing(noise.String()[:length]), 0, "0"))
		WantError(t, err, want)
		w := Put(Thing(fmt.Sprint(over)), 0, "0")
		w.Record.Fields = NewAttributes(map[string]string{string(SharedTag(noise.String()[:length-2])): ""})
		_, err = s.Commit(t.Context(), w)
		WantError(t, err, want)
	}
}

func TestInteropADatabaseThatIsNotForThisReleaseIsLeftAlone(t *testing.T) {
	t.Parallel()
	for prepare, says := range map[string]string{
		`CREATE TABLE log (line text)`:                          "schema of its own",
		`CREATE TABLE coracle_format AS SELECT 9999 AS version`: "newer release",
	} {
		url := pgtest.Needed(t)
		Check(t, pgtest.Exec(url, prepare))
		_, err := Open(t.Context(), onPostgres(url))
		if err == nil || !strings.Contains(err.Error(), says) || errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v, want %q", err, says)
		}
		Check(t, pgtest.Exec(url, `CREATE TABLE latest ()`)) // so the start has left none
	}
	url := pgtest.Needed(t)
	for address, says := range map[string]string{
		strings.Replace(url, "@", "wrong@", 1):          "password authentication failed",
		strings.Replace(url, "/postgres?", "/none?", 1): `"none" does not exist`,
		url + "_none": "search_path",
	} {
		_, err := Open(t.Context(), onPostgres(address))
		if err == nil || !strings.Contains(err.Error(), says) || errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestInteropCommitsAreSyncedWhateverTheUserHasSet(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"off": "on", "local": "on", "remote_apply": "remote_apply"} {
		s, _ := Start(t, onPostgres(pgtest.Needed(t)+"&synchronous_commit="+given))
		if got := Scalar(t, Writer(s), `SELECT current_setting('synchronous_commit')`); got != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}
