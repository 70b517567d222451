//go:build interop

package sqlstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/scripts/postgres"
)

// namesAfter reads the log to its end, as a watcher does.
func namesAfter(t *testing.T, s *Store, after int64) (names []string) {
	t.Helper()
	_, head, err := s.Bounds(t.Context())
	for reads := 0; after < head && err == nil; reads++ {
		if reads == 100 {
			t.Fatalf("the reads have come only to %d of %d", after, head)
		}
		var changes []Change
		changes, after, err = s.Changes(t.Context(), ChangeQuery{After: after, Through: head, Resources: []string{"things"}, MaxBytes: 8 << 20})
		for _, change := range changes {
			names = append(names, change.New.Name)
		}
	}
	check(t, err)
	return names
}

func TestInteropADatabaseThatGoesBackUnseenReusesNoRevision(t *testing.T) {
	t.Parallel()
	// Each saves the present state, and returns what goes back to it and gives the URL to use from then on.
	for name, save := range map[string]func(*testing.T, *postgres.Instance) (goBack func() string){
		"pg_restore": func(t *testing.T, database *postgres.Instance) func() string {
			dump := filepath.Join(t.TempDir(), "dump")
			must(database.Client("pg_dump", "--format=custom", "--file="+dump))
			return func() string {
				must(database.Client("pg_restore", "--clean", "--single-transaction", dump))
				return database.URL
			}
		},
		"a restore of the files": func(t *testing.T, database *postgres.Instance) func() string {
			copied := database.Copy(t)
			return func() string { return copied.URL }
		},
		"a standby that lagged": func(t *testing.T, database *postgres.Instance) func() string {
			standby := database.Standby(t)
			check(t, standby.Stop())
			return func() string {
				check(t, errors.Join(database.Crash(), standby.Resume(), standby.Promote()))
				return standby.URL
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database, ctx := postgres.Own(t), t.Context()
			s, stop := open(t, onPostgres(database.URL))
			kept := must(s.Commit(ctx, put(thing("kept"), 0, "0")))
			goBack := save(t, database)
			lost := []int64{must(s.Commit(ctx, put(thing("lost"), 0, "0")))}
			stop()
			s, stop = open(t, onPostgres(database.URL)) // so a range of its own is lost too
			lost = append(lost, must(s.Commit(ctx, put(thing("lost-later"), 0, "0"))))
			stop()

			s, _ = open(t, onPostgres(goBack()))
			for _, name := range []string{"a", "b", "c"} {
				if revision := must(s.Commit(ctx, put(thing(name), 0, "0"))); revision <= lost[1] {
					t.Errorf("got revision %d after %d", revision, lost[1])
				}
			}
			check(t, s.Sync(ctx))
			for _, revision := range lost {
				wantError(t, s.CheckNotLost(ctx, revision), ErrCompacted)
				_, err := s.List(ctx, ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}, Revision: revision})
				wantError(t, err, ErrCompacted)
			}
			check(t, s.CheckNotLost(ctx, kept))
			if got := fmt.Sprint(namesAfter(t, s, kept)); got != "[a b c]" {
				t.Errorf("after the last revision that was kept come %s", got)
			}
			check(t, s.Check(ctx))
		})
	}
}

func TestInteropHistoryIsReadAndCompactedAcrossGaps(t *testing.T) {
	t.Parallel()
	url, ctx := postgres.Needed(t), t.Context()
	var revision int64
	for range 3 {
		s, stop := open(t, onPostgres(url))
		revision = must(s.Commit(ctx, put(thing("a"), revision, "0")))
		stop()
	}
	s, stop := open(t, onPostgres(url))
	var writing sync.WaitGroup
	for i := range maxRowsPerRead {
		writing.Go(func() { must(s.Commit(ctx, put(thing(fmt.Sprint(i)), 0, "0"))) })
	}
	writing.Wait()
	if got := len(namesAfter(t, s, 0)); got != 3+maxRowsPerRead {
		t.Errorf("got %d changes", got)
	}
	check(t, s.CheckNotLost(ctx, revision-1)) // a bookmark before the change
	check(t, s.Check(ctx))
	stop()

	options := onPostgres(url)
	options.HistoryAge = time.Millisecond
	s, _ = open(t, options)
	eventually(t, "the old versions are dropped", func() bool {
		oldest, _, err := s.Bounds(ctx)
		return err == nil && oldest == revision
	})
	check(t, errors.Join(s.CheckNotLost(ctx, revision), s.Check(ctx)))
}

func TestInteropAMissingRowIsNotTakenForTheEndOfARange(t *testing.T) {
	t.Parallel()
	url, ctx := postgres.Needed(t), t.Context()
	var s *Store
	for _, name := range []string{"a", "b", "c"} { // each in a range of its own
		s, _ = open(t, onPostgres(url))
		must(s.Commit(ctx, put(thing(name), 0, "0")))
	}
	check(t, s.rebuildIndexes(ctx, nil))
	missing := must(s.Commit(ctx, put(thing("d"), 0, "0")))
	must(s.Commit(ctx, put(thing("e"), 0, "0")))
	check(t, postgres.Exec(url, fmt.Sprint(`DELETE FROM log WHERE revision = `, missing)))
	if err := s.rebuildIndexes(ctx, nil); !IsDamage(err) {
		t.Errorf("got %v", err)
	}
}

func TestInteropNoGapIsMadeBesideAStoreOfAnOlderRelease(t *testing.T) {
	t.Parallel()
	url, ctx := postgres.Needed(t), t.Context()
	s, _ := open(t, onPostgres(url))
	first := must(s.Commit(ctx, put(thing("a"), 0, "0")))
	olderLease := connected(t, url)
	scalar(t, olderLease.reader, fmt.Sprintf(`SELECT pg_try_advisory_lock_shared(%d, %d)`, s.sharing.schema.Load(), firstServerID))
	s, _ = open(t, onPostgres(url))
	if next := must(s.Commit(ctx, put(thing("b"), 0, "0"))); next != first+1 {
		t.Errorf("revision %d follows %d", next, first)
	}
}

func TestInteropARangeStartsAheadWhateverTheClock(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	head := now.UnixMicro()
	for _, clock := range []time.Time{time.Unix(0, 0), now.Add(-time.Hour), now.AddDate(500, 0, 0)} {
		one, other, third := newRange(head, clock), newRange(head, clock), newRange(head, clock)
		if one <= head || one > head+1<<32 || min(one, other, third) == max(one, other, third) {
			t.Errorf("at %v the ranges after %d start at %d and %d", clock, head, one, other)
		}
	}
}
