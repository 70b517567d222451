//go:build interop

package postgres_test

import (
	"errors"
	"strings"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func connected(t *testing.T, url string) *Connection {
	c := Must(Connect(t.Context(), url))
	t.Cleanup(func() { Check(t, c.Close()) })
	return c
}

// amend returns how many servers there were.
func amend(t *testing.T, c *Connection, credentials string) (servers int) {
	Check(t, c.Amend(t.Context(), func(config *ClusterConfig, running int) error {
		config.Credentials, servers = []byte(credentials), running
		return nil
	}))
	return servers
}

func TestInteropNoWriteIsMadeUnderAConfigThatItsStoreRefuses(t *testing.T) {
	t.Parallel()
	url, errForeign := pgtest.Needed(t), errors.New("those are another cluster's keys")
	s := several(t, 1, onPostgres(url))[0]
	Check(t, s.Cluster().FollowConfig(t.Context(), func(config ClusterConfig) error {
		if string(config.Credentials) == "foreign" {
			return errForeign
		}
		return nil
	}))
	amend(t, connected(t, url), "foreign")
	_, err := s.Commit(t.Context(), Put(Thing("a"), 0, "1"))
	WantError(t, err, errForeign)
	WantError(t, s.Sync(t.Context()), ErrUnavailable)
	amend(t, connected(t, url), "own")
	Must(s.Commit(t.Context(), Put(Thing("a"), 0, "1")))
}

func TestInteropAServerCountsBeforeItHasALease(t *testing.T) {
	t.Parallel()
	url := pgtest.Needed(t)
	amend(t, connected(t, pgtest.Needed(t)), "of another schema")
	for want := range 3 {
		if got := amend(t, connected(t, url), "keys"); got != want {
			t.Fatalf("got %d servers, want %d", got, want)
		}
	}
}

func TestInteropAReplacementLeavesNothingOfTheOldClusterOrElseAll(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.Needed(t), t.Context()
	s, stop := Start(t, onPostgres(url))
	Must(s.Commit(ctx, Put(Thing("old"), 0, "1")))
	Must(NewAgentOwner(s).Acquire(ctx, []Agent{{UID: "1", Name: "board"}}))
	stop()
	c := connected(t, url)
	replace := func(name string) error {
		return c.Replace(ctx, func(Contents) (Contents, error) {
			return Contents{At: Position{Revision: 9}, Records: func(yield func(*Stored, error) bool) {
				yield(&Stored{Record: Record{Key: Thing(name), Revision: 5, Body: []byte("2")}}, nil)
			}}, nil
		})
	}
	wantRows := func(want string) {
		t.Helper()
		const query = `SELECT concat((SELECT count(*) FROM agents), ' ', (SELECT convert_from(string_agg(key, ' '), 'UTF8') FROM log))`
		if got := Scalar(t, adminPool(t, url), query); got != want {
			t.Fatalf("got the rows %q, want %q", got, want)
		}
	}
	WantError(t, replace(strings.Repeat("n", 3000)), ErrKeyTooLong)
	wantRows("1 ns/old")
	Check(t, replace("new"))
	wantRows("0 ns/new")
}
