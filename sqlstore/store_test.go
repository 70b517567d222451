package sqlstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/scripts/postgres"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// The name has every character that means something in a URI.
func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "a b?c#d%41.db") }

// run starts the store's loops, and returns a function that stops them and closes it.
func run(t *testing.T, s *Store) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(t, errors.Join(<-done, s.Close()))
	})
	t.Cleanup(stop)
	return stop
}

// onEither moves a test to PostgreSQL in the run that has one.
func onEither(t *testing.T, options Options) Options {
	if options.URL = postgres.ForTest(t); options.URL != "" {
		options.Path = ""
	}
	return options
}

func open(t *testing.T, options Options) (s *Store, stop func()) {
	t.Helper()
	s, err := Open(t.Context(), options)
	check(t, err)
	return s, run(t, s)
}

func thing(name string) Key { return Key{Resource: "things", Namespace: "ns", Name: name} }

func put(key Key, replaces int64, body string) Write {
	w := Write{Operation: Update, Record: Record{Key: key, Revision: replaces, Body: []byte(body)}}
	if replaces == 0 {
		w.Operation = Create
	}
	return w
}

func drop(key Key, revision int64) Write {
	return Write{Operation: Delete, Record: Record{Key: key, Revision: revision}}
}

func scalar(t *testing.T, p *pool, query string) (value string) {
	t.Helper()
	check(t, p.use(t.Context(), func(db session) error { return db.row(query).Scan(&value) }))
	return value
}

func TestTheWriterSyncsEveryCommitToAWAL(t *testing.T) {
	s, _ := open(t, Options{Path: tempPath(t)})
	for pragma, want := range map[string]string{"synchronous": "2", "journal_mode": "wal", "auto_vacuum": "2", "page_size": fmt.Sprint(pageSize)} {
		if got := scalar(t, s.writer, "PRAGMA "+pragma); got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
}

func TestAFailedComparisonFailsOnlyItsOwnWrite(t *testing.T) {
	s := must(Open(t.Context(), onEither(t, Options{Path: tempPath(t)})))
	guarded := func(name string, revision int64) Write {
		w := put(thing(name), 0, "x")
		w.Guard = Guard{Key: thing("a"), Revision: revision}
		return w
	}
	steps := []struct {
		write    Write
		revision int64
		err      error
	}{
		{put(thing("a"), 0, "first"), 1, nil},
		{put(thing("a"), 0, "second"), 0, ErrConflict},
		{guarded("b", 1), 2, nil},
		{put(thing("a"), 7, "stale"), 0, ErrConflict},
		{put(thing("a"), 1, "third"), 3, nil},
		{guarded("c", 1), 0, ErrGuard},
		{drop(thing("b"), 2), 4, nil},
		{put(thing("b"), 4, "of a deleted key"), 0, ErrConflict},
	}
	// The writer is not running yet, so these gather into one batch, in order.
	var writers sync.WaitGroup
	for i, step := range steps {
		writers.Go(func() {
			if revision, err := s.Commit(t.Context(), step.write); revision != step.revision || !errors.Is(err, step.err) {
				t.Errorf("write %d: got %d, %v; want %d, %v", i, revision, err, step.revision, step.err)
			}
		})
		eventually(t, "the write is queued", func() bool { return len(s.queue) > i })
	}
	run(t, s)
	writers.Wait()
	if got := must(s.Get(t.Context(), thing("a"))); string(got.Body) != "third" {
		t.Errorf("got %q", got.Body)
	}
}

func TestAFailedCommitAcknowledgesNothingAndTheStoreGoesOn(t *testing.T) {
	s, _ := open(t, Options{Path: tempPath(t)})
	scalar(t, s.writer, "PRAGMA max_page_count = 64")
	if _, err := s.Commit(t.Context(), put(thing("big"), 0, strings.Repeat("x", 1<<20))); err == nil {
		t.Fatal("a write that does not fit was acknowledged")
	}
	_, err := s.Get(t.Context(), thing("big"))
	wantError(t, err, ErrNotFound)
	if revision := must(s.Commit(t.Context(), put(thing("small"), 0, "x"))); revision != 1 {
		t.Errorf("got revision %d, want 1", revision)
	}
}

func TestRevisionsAndUptimeGoOnAfterARestartEvenWithAnEmptyLog(t *testing.T) {
	options := onEither(t, Options{Path: tempPath(t), HistoryAge: time.Millisecond})
	s, stop := open(t, options)
	last := must(s.Commit(t.Context(), drop(thing("a"), must(s.Commit(t.Context(), put(thing("a"), 0, "x"))))))
	eventually(t, "the log is empty", func() bool { return scalar(t, s.readers, "SELECT count(*) FROM log") == "0" })
	uptime := s.Uptime().Truncate(time.Millisecond)
	stop()
	_, err := s.Commit(t.Context(), put(thing("late"), 0, "x"))
	wantError(t, err, ErrStopped)

	s, _ = open(t, options)
	if s.uptimeAtOpen < uptime {
		t.Errorf("uptime went back from %v to %v", uptime, s.uptimeAtOpen)
	}
	if next := must(s.Commit(t.Context(), put(thing("a"), 0, "x"))); next <= last || next != last+1 && !s.IsShared() {
		t.Errorf("got revision %d after %d", next, last)
	}
}

func TestAFileThatCannotBeOpenedIsLeftUntouched(t *testing.T) {
	source := tempPath(t)
	s, _ := open(t, Options{Path: source})
	check(t, s.writer.use(t.Context(), func(db session) error {
		return db.exec("PRAGMA user_version = 9999")
	}))
	database, wal := must(os.ReadFile(source)), must(os.ReadFile(source+"-wal"))
	for name, c := range map[string]struct {
		files map[string][]byte
		says  string
	}{
		"from a newer release that crashed": {map[string][]byte{"": database, "-wal": wal}, "newer release"},
		"empty":                             {map[string][]byte{"": {}}, "damaged"},
		"not SQLite":                        {map[string][]byte{"": bytes.Repeat([]byte("text"), 1000)}, "damaged"},
		"missing beside its WAL":            {map[string][]byte{"-wal": wal}, "is missing"},
	} {
		path := tempPath(t)
		for suffix, content := range c.files {
			check(t, os.WriteFile(path+suffix, content, 0o600))
		}
		if _, err := Open(t.Context(), Options{Path: path}); err == nil || !strings.Contains(err.Error(), c.says) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want the path and %q", name, err, c.says)
		}
		for suffix, content := range c.files {
			if !bytes.Equal(must(os.ReadFile(path+suffix)), content) {
				t.Errorf("%s: the file %q changed", name, suffix)
			}
		}
	}
}

func TestAHalfMadeDatabaseIsMadeAgain(t *testing.T) {
	path := tempPath(t)
	for _, suffix := range []string{".new", ".new-wal", ".new-journal"} {
		check(t, os.WriteFile(path+suffix, []byte("torn"), 0o600))
	}
	s, _ := open(t, Options{Path: path})
	must(s.Commit(t.Context(), put(thing("a"), 0, "x")))
}
