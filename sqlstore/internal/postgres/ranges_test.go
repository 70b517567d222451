//go:build interop

package postgres_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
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
		query := ChangeQuery{After: after, Through: head, Resources: []string{"things"}, MaxBytes: 8 << 20}
		changes, after, err = s.Changes(t.Context(), query)
		for _, change := range changes {
			names = append(names, change.New.Name)
		}
	}
	Check(t, err)
	return names
}

func TestInteropADatabaseThatGoesBackUnseenReusesNoRevision(t *testing.T) {
	t.Parallel()
	// Each saves the present state, and returns what goes back to it and gives the URL to use from then on.
	for name, save := range map[string]func(*testing.T, *pgtest.Instance) (goBack func() string){
		"pg_restore": func(t *testing.T, database *pgtest.Instance) func() string {
			dump := filepath.Join(t.TempDir(), "dump")
			Must(database.Client("pg_dump", "--format=custom", "--file="+dump))
			return func() string {
				Must(database.Client("pg_restore", "--clean", "--single-transaction", dump))
				return database.URL
			}
		},
		"a restore of the files": func(t *testing.T, database *pgtest.Instance) func() string {
			copied := database.Copy(t)
			return func() string { return copied.URL }
		},
		"a standby that lagged": func(t *testing.T, database *pgtest.Instance) func() string {
			standby := database.Standby(t)
			Check(t, standby.Stop())
			return func() string {
				Check(t, errors.Join(database.Crash(), standby.Resume(), standby.Promote()))
				return standby.URL
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database, ctx := pgtest.Own(t), t.Context()
			s, stop := Start(t, onPostgres(database.URL))
			kept := Must(s.Commit(ctx, Put(Thing("kept"), 0, "0")))
			goBack := save(t, database)
			lost := []int64{Must(s.Commit(ctx, Put(Thing("lost"), 0, "0")))}
			stop()
			s, stop = Start(t, onPostgres(database.URL)) // so a range of its own is lost too
			lost = append(lost, Must(s.Commit(ctx, Put(Thing("lost-later"), 0, "0"))))
			stop()

			s, _ = Start(t, onPostgres(goBack()))
			for _, name := range []string{"a", "b", "c"} {
				if revision := Must(s.Commit(ctx, Put(Thing(name), 0, "0"))); revision <= lost[1] {
					t.Errorf("got revision %d after %d", revision, lost[1])
				}
			}
			Check(t, s.Sync(ctx))
			for _, revision := range lost {
				WantError(t, s.CheckNotLost(ctx, revision), ErrCompacted)
				_, err := s.List(ctx, ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}, Revision: revision})
				WantError(t, err, ErrCompacted)
			}
			Check(t, s.CheckNotLost(ctx, kept))
			if got := fmt.Sprint(namesAfter(t, s, kept)); got != "[a b c]" {
				t.Errorf("after the last revision that was kept come %s", got)
			}
			Check(t, s.Check(ctx))
		})
	}
}

func TestInteropHistoryIsReadAndCompactedAcrossGaps(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.Needed(t), t.Context()
	var revision int64
	for range 3 {
		s, stop := Start(t, onPostgres(url))
		revision = Must(s.Commit(ctx, Put(Thing("a"), revision, "0")))
		stop()
	}
	s, stop := Start(t, onPostgres(url))
	var writing sync.WaitGroup
	for i := range backend.MaxRowsPerRead {
		writing.Go(func() { Must(s.Commit(ctx, Put(Thing(fmt.Sprint(i)), 0, "0"))) })
	}
	writing.Wait()
	if got := len(namesAfter(t, s, 0)); got != 3+backend.MaxRowsPerRead {
		t.Errorf("got %d changes", got)
	}
	Check(t, s.CheckNotLost(ctx, revision-1)) // a bookmark before the change
	Check(t, s.Check(ctx))
	stop()

	options := onPostgres(url)
	options.HistoryAge = time.Millisecond
	s, _ = Start(t, options)
	Eventually(t, "the old versions are dropped", func() bool {
		oldest, _, err := s.Bounds(ctx)
		return err == nil && oldest == revision
	})
	Check(t, errors.Join(s.CheckNotLost(ctx, revision), s.Check(ctx)))
}

func TestInteropAMissingRowIsNotTakenForTheEndOfARange(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.Needed(t), t.Context()
	var s *Store
	for _, name := range []string{"a", "b", "c"} { // each in a range of its own
		s, _ = Start(t, onPostgres(url))
		Must(s.Commit(ctx, Put(Thing(name), 0, "0")))
	}
	Check(t, integrity.RebuildIndexes(ctx, databaseOf(s), nil))
	missing := Must(s.Commit(ctx, Put(Thing("d"), 0, "0")))
	Must(s.Commit(ctx, Put(Thing("e"), 0, "0")))
	Check(t, pgtest.Exec(url, fmt.Sprint(`DELETE FROM log WHERE revision = `, missing)))
	if err := integrity.RebuildIndexes(ctx, databaseOf(s), nil); !IsDamage(err) {
		t.Errorf("got %v", err)
	}
}

func TestInteropNoGapIsMadeBesideAStoreOfAnOlderRelease(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.Needed(t), t.Context()
	s, _ := Start(t, onPostgres(url))
	first := Must(s.Commit(ctx, Put(Thing("a"), 0, "0")))
	takeOlderLease := fmt.Sprintf(`SELECT pg_try_advisory_lock_shared(%d, %d)`, databaseOf(s).Schema(), postgres.MinServerID)
	Scalar(t, adminPool(t, url), takeOlderLease)
	s, _ = Start(t, onPostgres(url))
	if next := Must(s.Commit(ctx, Put(Thing("b"), 0, "0"))); next != first+1 {
		t.Errorf("revision %d follows %d", next, first)
	}
}

func TestInteropARangeStartsAheadWhateverTheClock(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	head := now.UnixMicro()
	for _, clock := range []time.Time{time.Unix(0, 0), now.Add(-time.Hour), now.AddDate(500, 0, 0)} {
		one, other, third := postgres.NewRangeStart(head, clock), postgres.NewRangeStart(head, clock), postgres.NewRangeStart(head, clock)
		if one <= head || one > head+1<<32 || min(one, other, third) == max(one, other, third) {
			t.Errorf("at %v the ranges after %d start at %d and %d", clock, head, one, other)
		}
	}
}
