package sqlstore_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestAFailedComparisonFailsOnlyItsOwnWrite(t *testing.T) {
	s := Must(Open(t.Context(), Either(pgtest.ForTest(t), Options{Path: TempPath(t)})))
	guarded := func(name string, revision int64) Write {
		w := Put(Thing(name), 0, "x")
		w.Guard = Guard{Key: Thing("a"), Revision: revision}
		return w
	}
	steps := []struct {
		write    Write
		revision int64
		err      error
	}{
		{Put(Thing("a"), 0, "first"), 1, nil},
		{Put(Thing("a"), 0, "second"), 0, ErrConflict},
		{guarded("b", 1), 2, nil},
		{Put(Thing("a"), 7, "stale"), 0, ErrConflict},
		{Put(Thing("a"), 1, "third"), 3, nil},
		{guarded("c", 1), 0, ErrGuard},
		{Drop(Thing("b"), 2), 4, nil},
		{Put(Thing("b"), 4, "of a deleted key"), 0, ErrConflict},
	}
	// The writer is not running yet, so these gather into one batch, in order.
	var writers sync.WaitGroup
	for i, step := range steps {
		writers.Go(func() {
			if revision, err := s.Commit(t.Context(), step.write); revision != step.revision || !errors.Is(err, step.err) {
				t.Errorf("write %d: got %d, %v; want %d, %v", i, revision, err, step.revision, step.err)
			}
		})
		Eventually(t, "the write is queued", func() bool { return s.Health().QueuedWrites > i })
	}
	Run(t, s)
	writers.Wait()
	if got := Must(s.Get(t.Context(), Thing("a"))); string(got.Body) != "third" {
		t.Errorf("got %q", got.Body)
	}
}

func TestAFailedCommitAcknowledgesNothingAndTheStoreGoesOn(t *testing.T) {
	s, _ := Start(t, Options{Path: TempPath(t)})
	Scalar(t, Writer(s), "PRAGMA max_page_count = 64")
	if _, err := s.Commit(t.Context(), Put(Thing("big"), 0, strings.Repeat("x", 1<<20))); err == nil {
		t.Fatal("a write that does not fit was acknowledged")
	}
	_, err := s.Get(t.Context(), Thing("big"))
	WantError(t, err, ErrNotFound)
	if revision := Must(s.Commit(t.Context(), Put(Thing("small"), 0, "x"))); revision != 1 {
		t.Errorf("got revision %d, want 1", revision)
	}
}

func TestRevisionsAndUptimeGoOnAfterARestartEvenWithAnEmptyLog(t *testing.T) {
	options := Either(pgtest.ForTest(t), Options{Path: TempPath(t), HistoryAge: time.Millisecond})
	s, stop := Start(t, options)
	last := Must(s.Commit(t.Context(), Drop(Thing("a"), Must(s.Commit(t.Context(), Put(Thing("a"), 0, "x"))))))
	Eventually(t, "the log is empty", func() bool { return Scalar(t, Readers(s), "SELECT count(*) FROM log") == "0" })
	uptime := s.Uptime().Truncate(time.Millisecond)
	stop()
	_, err := s.Commit(t.Context(), Put(Thing("late"), 0, "x"))
	WantError(t, err, ErrStopped)

	s = Must(Open(t.Context(), options))
	if atOpen := s.Clock().Saved(); atOpen < uptime {
		t.Errorf("uptime went back from %v to %v", uptime, atOpen)
	}
	Run(t, s)
	if next := Must(s.Commit(t.Context(), Put(Thing("a"), 0, "x"))); next <= last || next != last+1 && !s.IsShared() {
		t.Errorf("got revision %d after %d", next, last)
	}
}
