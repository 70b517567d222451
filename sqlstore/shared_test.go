//go:build interop

package sqlstore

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

	"github.com/coracle/coracle/scripts/postgres"
)

func onPostgres(url string) Options { return Options{URL: url, Logger: slog.New(slog.DiscardHandler)} }

// several opens stores together, as servers do that get their power back at once.
func several(t *testing.T, count int, options Options) []*Store {
	stores, errs := make([]*Store, count), make([]error, count)
	var opening sync.WaitGroup
	for i := range stores {
		opening.Go(func() { stores[i], errs[i] = Open(t.Context(), options) })
	}
	opening.Wait()
	check(t, errors.Join(errs...))
	for _, s := range stores {
		run(t, s)
	}
	return stores
}

// idle returns a store that hears of nothing until it is asked to.
func idle(t *testing.T, url string) *Store {
	s := must(Open(t.Context(), onPostgres(url)))
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func TestInteropRevisionsShowInOrderAndNoUpdateIsLost(t *testing.T) {
	t.Parallel()
	const writersEach, writesEach = 4, 40
	stores, ctx := several(t, 4, onPostgres(postgres.Needed(t))), t.Context()
	must(stores[0].Commit(ctx, put(thing("counter"), 0, "0")))
	var running sync.WaitGroup
	for i, s := range stores {
		for writer := range writersEach {
			running.Go(func() {
				for n := range writesEach {
					must(s.Commit(ctx, put(thing(fmt.Sprint(i, writer, n)), 0, "0")))
					for err := ErrConflict; err != nil && n%10 == 0; {
						wantError(t, err, ErrConflict)
						r := must(s.Get(ctx, thing("counter")))
						_, err = s.Commit(ctx, put(r.Key, r.Revision, strconv.Itoa(must(strconv.Atoi(string(r.Body)))+1)))
					}
				}
			})
		}
	}
	increments := len(stores) * writersEach * writesEach / 10
	for seen, last := int64(0), int64(1+11*increments); seen < last; {
		_, head, err := stores[0].Bounds(ctx)
		check(t, err)
		changes, through, err := stores[0].Changes(ctx, ChangeQuery{After: seen, Through: head, Resources: []string{"things"}, MaxBytes: 1 << 20})
		if check(t, err); int64(len(changes)) != through-seen {
			t.Fatalf("there are %d changes from %d to %d", len(changes), seen, through)
		}
		seen = through
	}
	running.Wait()
	if got := string(must(stores[1].Get(ctx, thing("counter"))).Body); got != strconv.Itoa(increments) {
		t.Errorf("the counter is %s, want %d", got, increments)
	}
	check(t, stores[2].Check(ctx))
}

func TestInteropAnExclusiveTagGoesToOneWriteOfAllStores(t *testing.T) {
	t.Parallel()
	stores := several(t, 3, onPostgres(postgres.Needed(t)))
	for round := range 20 {
		var winners atomic.Int64
		var running sync.WaitGroup
		for i := range 4 * len(stores) {
			running.Go(func() {
				w := put(thing(fmt.Sprint(round, "-", i)), 0, "0")
				w.Record.Fields = NewAttributes(map[string]string{string(ExclusiveTag(fmt.Sprint(round))): ""})
				if _, err := stores[i%len(stores)].Commit(t.Context(), w); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, ErrTaken) {
					t.Error(err)
				}
			})
		}
		if running.Wait(); winners.Load() != 1 {
			t.Fatalf("%d writes got the tag", winners.Load())
		}
	}
}

func TestInteropWritesThatComeDuringTheWaitForTheLockShareTheCommit(t *testing.T) {
	t.Parallel()
	url, ctx := postgres.Needed(t), t.Context()
	s, holder := idle(t, url), idle(t, url)
	commits := make(chan int, 4)
	s.options.OnCommit = func(writes int, _ time.Duration) { commits <- writes }
	go s.writeLoop(ctx) // alone, so that nothing else asks for the lock
	must(s.Commit(ctx, put(thing("old"), 0, "0")))
	<-commits

	var writing sync.WaitGroup
	write := func(name string, want error) {
		writing.Go(func() {
			if _, err := s.Commit(ctx, put(thing(name), 0, "1")); !errors.Is(err, want) {
				t.Errorf("the create of %s got %v, want %v", name, err, want)
			}
		})
	}
	check(t, holder.writer.transact(ctx, func(db session) error {
		defer db.takeTime()()
		check(t, db.link.flush())
		write("first", nil)
		waiters := fmt.Sprint(`SELECT count(*) FROM pg_locks WHERE NOT granted AND classid::integer = `, s.sharing.schema.Load())
		eventually(t, "a write waits for the lock", func() bool { return scalar(t, s.readers, waiters) == "1" })
		write("late", nil)
		write("old", ErrConflict)
		eventually(t, "two more are queued", func() bool { return len(s.queue) == 2 })
		return nil
	}))
	writing.Wait()
	if got := <-commits; got != 3 {
		t.Errorf("the commit had %d writes, want 3", got)
	}
}

func TestInteropSyncBringsFollowersAndUptimeUpToDate(t *testing.T) {
	t.Parallel()
	url, ctx := postgres.Needed(t), t.Context()
	writer, _ := open(t, onPostgres(url))
	reader := idle(t, url)
	things, others := reader.Follow("things", func() {}), reader.Follow("others", func() {})
	writer.keepUpWith(time.Hour.Milliseconds())
	revision := must(writer.Commit(ctx, put(thing("a"), 0, "0")))
	check(t, reader.Sync(ctx))
	if !things.IsBehind() || others.IsBehind() || reader.Clock().Saved() < time.Hour || reader.Uptime() < time.Hour {
		t.Fatalf("behind: %v and %v; uptime %v", things.IsBehind(), others.IsBehind(), reader.Uptime())
	}
	check(t, things.Read(ctx, func([]Change) {}))

	// A read must not show what the followers have not been told of.
	revision = must(writer.Commit(ctx, put(thing("a"), revision, "1")))
	if must(reader.Get(ctx, thing("a"))); !things.IsBehind() {
		t.Error("a get was ahead of the follower")
	}

	// What compaction has taken may have been of any resource.
	revision = must(writer.Commit(ctx, drop(thing("a"), revision)))
	check(t, writer.transact(ctx, func(db session) error { return db.skipTo(revision) }))
	check(t, reader.Sync(ctx))
	wantError(t, others.Read(ctx, nil), ErrCompacted)
}

func TestInteropAStoreThatHasBeenAwayForLongMissesNothing(t *testing.T) {
	t.Parallel()
	url, ctx := postgres.Needed(t), t.Context()
	writer, _ := open(t, onPostgres(url))
	reader := idle(t, url)
	early := reader.Follow("early", func() {})
	must(writer.Commit(ctx, put(Key{Resource: "early", Name: "a"}, 0, "0")))
	var running sync.WaitGroup
	for i := range maxRowsPerRead {
		running.Go(func() { must(writer.Commit(ctx, put(thing(fmt.Sprint(i)), 0, "0"))) })
	}
	running.Wait()
	check(t, reader.Sync(ctx))
	seen := 0
	if check(t, early.Read(ctx, func(changes []Change) { seen += len(changes) })); seen != 1 {
		t.Errorf("the follower saw %d changes", seen)
	}
}

func TestInteropEitherANotificationOrTheTimerMovesTheHead(t *testing.T) {
	t.Parallel()
	url := postgres.Needed(t)
	writer, _ := open(t, onPostgres(url))
	for name, loop := range map[string]func(*Store, context.Context){
		"notification": (*Store).listen,
		"timer":        func(s *Store, ctx context.Context) { eachBeat(ctx, s.Sync) },
	} {
		reader := idle(t, url)
		ctx, stop := context.WithTimeout(t.Context(), askEvery/2) // before the listener would look by itself
		var running sync.WaitGroup
		running.Go(func() { loop(reader, ctx) })
		for i := range 2 {
			revision := must(writer.Commit(t.Context(), put(thing(fmt.Sprint(name, i)), 0, "0")))
			eventually(t, "the head is moved by the "+name, func() bool { return reader.hasNoticed(revision) })
		}
		stop()
		running.Wait()
	}
}

func TestInteropAKeyTooLongToIndexFailsAlone(t *testing.T) {
	t.Parallel()
	s, _ := open(t, onPostgres(postgres.Needed(t)))
	var noise strings.Builder // which does not compress
	for noise.Len() < 2*longestIndexEntry {
		noise.WriteString(rand.Text())
	}
	for over, want := range []error{nil, ErrKeyTooLong} {
		length := longestIndexEntry - len("things"+"ns/") + over
		_, err := s.Commit(t.Context(), put(thing(noise.String()[:length]), 0, "0"))
		wantError(t, err, want)
		w := put(thing(fmt.Sprint(over)), 0, "0")
		w.Record.Fields = NewAttributes(map[string]string{string(SharedTag(noise.String()[:length-2])): ""})
		_, err = s.Commit(t.Context(), w)
		wantError(t, err, want)
	}
}

func TestInteropADatabaseThatIsNotForThisReleaseIsLeftAlone(t *testing.T) {
	t.Parallel()
	for prepare, says := range map[string]string{
		`CREATE TABLE log (line text)`:                          "schema of its own",
		`CREATE TABLE coracle_format AS SELECT 9999 AS version`: "newer release",
	} {
		url := postgres.Needed(t)
		check(t, postgres.Exec(url, prepare))
		if _, err := Open(t.Context(), onPostgres(url)); err == nil || !strings.Contains(err.Error(), says) || errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v, want %q", err, says)
		}
		check(t, postgres.Exec(url, `CREATE TABLE latest ()`)) // so the start has left none
	}
	url := postgres.Needed(t)
	for address, says := range map[string]string{
		strings.Replace(url, "@", "wrong@", 1):          "password authentication failed",
		strings.Replace(url, "/postgres?", "/none?", 1): `"none" does not exist`,
		url + "_none": "search_path",
	} {
		if _, err := Open(t.Context(), onPostgres(address)); err == nil || !strings.Contains(err.Error(), says) || errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestInteropCommitsAreSyncedWhateverTheUserHasSet(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"off": "on", "local": "on", "remote_apply": "remote_apply"} {
		s, _ := open(t, onPostgres(postgres.Needed(t)+"&synchronous_commit="+given))
		if got := scalar(t, s.writer, `SELECT current_setting('synchronous_commit')`); got != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}
