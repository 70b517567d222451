//go:build interop

package sqlstore

import (
	"errors"
	"strings"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
)

func connected(t *testing.T, url string) *Connection {
	c := must(Connect(t.Context(), url))
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

// amend returns how many servers there were.
func amend(t *testing.T, c *Connection, credentials string) (servers int) {
	check(t, c.Amend(t.Context(), func(common *ClusterConfig, running int) error {
		common.Credentials, servers = []byte(credentials), running
		return nil
	}))
	return servers
}

func TestInteropNoWriteIsMadeUnderACommonThatItsStoreRefuses(t *testing.T) {
	t.Parallel()
	url, errForeign := postgres.Needed(t), errors.New("those are another cluster's keys")
	s := several(t, 1, onPostgres(url))[0]
	check(t, s.Cluster().FollowConfig(t.Context(), func(common ClusterConfig) error {
		if string(common.Credentials) == "foreign" {
			return errForeign
		}
		return nil
	}))
	amend(t, connected(t, url), "foreign")
	_, err := s.Commit(t.Context(), put(thing("a"), 0, "1"))
	wantError(t, err, errForeign)
	wantError(t, s.Sync(t.Context()), ErrUnavailable)
	amend(t, connected(t, url), "own")
	must(s.Commit(t.Context(), put(thing("a"), 0, "1")))
}

func TestInteropAServerCountsBeforeItHasALease(t *testing.T) {
	t.Parallel()
	url := postgres.Needed(t)
	amend(t, connected(t, postgres.Needed(t)), "of another schema")
	for want := range 3 {
		if got := amend(t, connected(t, url), "keys"); got != want {
			t.Fatalf("got %d servers, want %d", got, want)
		}
	}
}

func TestInteropAReplacementLeavesNothingOfTheOldClusterOrElseAll(t *testing.T) {
	t.Parallel()
	url, ctx := postgres.Needed(t), t.Context()
	s, stop := open(t, onPostgres(url))
	must(s.Commit(ctx, put(thing("old"), 0, "1")))
	must(NewAgentOwner(s).Acquire(ctx, []Agent{{UID: "1", Name: "board"}}))
	stop()
	c := connected(t, url)
	replace := func(name string) error {
		return c.Replace(ctx, func(Contents) (Contents, error) {
			return Contents{At: Position{Revision: 9}, Records: func(yield func(*Stored, error) bool) {
				yield(&Stored{Record: Record{Key: thing(name), Revision: 5, Body: []byte("2")}}, nil)
			}}, nil
		})
	}
	wantRows := func(want string) {
		t.Helper()
		const query = `SELECT concat((SELECT count(*) FROM agents), ' ', (SELECT convert_from(string_agg(key, ' '), 'UTF8') FROM log))`
		if got := scalar(t, c.reader, query); got != want {
			t.Fatalf("got the rows %q, want %q", got, want)
		}
	}
	wantError(t, replace(strings.Repeat("n", 3000)), ErrKeyTooLong)
	wantRows("1 ns/old")
	check(t, replace("new"))
	wantRows("0 ns/new")
}
