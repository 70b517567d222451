// Package storetest has the helpers that the tests of sqlstore and of its internal packages share.
// Those tests drive a whole Store, on real SQLite or PostgreSQL.
package storetest

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/sqlstore"
)

// Must panics for an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check ends the test for an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless got is want, or wraps it.
func WantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// Equal ends the test unless two values are equal.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Eventually waits up to a minute for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// TempPath returns a name for a database, with every character that means something in a URI.
func TempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "a b?c#d%41.db") }

// Either moves a test to PostgreSQL if there is a URL, as in the run that has that.
func Either(url string, options sqlstore.Options) sqlstore.Options {
	if url != "" {
		options.URL, options.Path = url, ""
	}
	return options
}

// Run starts a store's loops. It returns a function that stops them and closes the store, which the end of the test calls too.
func Run(t testing.TB, s *sqlstore.Store) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Check(t, errors.Join(<-done, s.Close()))
	})
	t.Cleanup(stop)
	return stop
}

// Start opens a store and runs it.
func Start(t testing.TB, options sqlstore.Options) (s *sqlstore.Store, stop func()) {
	t.Helper()
	s, err := sqlstore.Open(t.Context(), options)
	Check(t, err)
	return s, Run(t, s)
}

// StartLogged is Start, and keeps what the store logs.
func StartLogged(t testing.TB, options sqlstore.Options) (s *sqlstore.Store, log *Log, stop func()) {
	t.Helper()
	log = new(Log)
	options.Logger = slog.New(slog.NewTextHandler(log, nil))
	s, stop = Start(t, options)
	return s, log, stop
}

// Log keeps what is written to it. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
