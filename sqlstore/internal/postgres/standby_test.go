//go:build interop

package postgres_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

const awaitingStandby = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`

// replicated is a primary whose commits wait for a standby.
type replicated struct {
	t                *testing.T
	primary, standby *pgtest.Instance
	// url names both.
	url string
}

func startReplicated(t *testing.T) replicated {
	primary := pgtest.Own(t)
	standby := primary.Standby(t)
	Check(t, primary.AwaitStandby())
	ports := fmt.Sprintf("&host=127.0.0.1,127.0.0.1&port=%d,%d", primary.Port(), standby.Port())
	return replicated{t, primary, standby, primary.URL + ports}
}

// writingOnly returns a store that makes no commit but those that it is asked for.
func (r replicated) writingOnly() *Store {
	s := idle(r.t, r.url)
	runWriterOnly(r.t, s)
	return s
}

func (r replicated) awaitStuckCommit() {
	Check(r.t, pgtest.Exec(r.primary.URL, `DO $$ BEGIN
		WHILE NOT EXISTS (SELECT `+awaitingStandby+`) LOOP PERFORM pg_sleep(0.01), pg_stat_clear_snapshot(); END LOOP;
	END $$`))
}

func TestInteropACommitWaitsForTheStandbyPastItsDeadlineWhileReadsGoOn(t *testing.T) {
	t.Parallel()
	r, ctx := startReplicated(t), t.Context()
	s, other := r.writingOnly(), idle(t, r.url)
	databaseOf(s).ShortenTimeouts()
	old := Must(s.Commit(ctx, Put(Thing("a"), 0, "0")))
	Check(t, r.standby.Stop())
	_, err := s.Commit(ctx, Put(Thing("a"), old, "1"))
	WantError(t, err, ErrUnknownOutcome)
	_, err = s.Commit(ctx, Put(Thing("a"), old, "1"))
	WantError(t, err, ErrUnavailable)
	if !s.Health().WaitsForStandby {
		t.Error("the store does not say that it waits for the standby")
	}
	for _, reader := range []*Store{s, other} {
		if _, head, err := reader.Bounds(ctx); err != nil || head != old || Must(reader.Get(ctx, Thing("a"))).Revision != old {
			t.Fatalf("got the head %d, %v; want %d", head, err, old)
		}
	}
	for range 40 { // PostgreSQL logs one in 32
		Must(NewAgentOwner(s).NextTicket(ctx))
	}
	if stuck := Scalar(t, Readers(other), `SELECT count(*) `+awaitingStandby); stuck != "1" {
		t.Errorf("%s sessions wait for the standby", stuck)
	}

	Check(t, r.standby.Resume())
	Eventually(t, "the write shows", func() bool {
		record, err := other.Get(ctx, Thing("a"))
		return err == nil && record.Revision > old
	})
	Check(t, s.Clock().Save(ctx))
	if s.Health().WaitsForStandby {
		t.Error("the store says that it waits for a standby that is back")
	}
	Check(t, errors.Join(r.primary.Crash(), r.standby.Reconfigure("synchronous_standby_names", ""), r.standby.Promote()))
	awaitDatabase(t, other)
	if got := string(Must(other.Get(ctx, Thing("a"))).Body); got != "1" {
		t.Errorf("after a failover the body is %s", got)
	}
}

func TestInteropACommitThatPostgreSQLShowsTooSoonIsNeitherAcknowledgedNorShown(t *testing.T) {
	t.Parallel()
	for name, endWait := range map[string]func(*pgtest.Instance) error{
		"cancelled": func(i *pgtest.Instance) error {
			return pgtest.Exec(i.URL, `SELECT pg_cancel_backend(pid) `+awaitingStandby)
		},
		"terminated": func(i *pgtest.Instance) error {
			return pgtest.Exec(i.URL, `SELECT pg_terminate_backend(pid) `+awaitingStandby)
		},
		"restarted": func(i *pgtest.Instance) error { return errors.Join(i.Crash(), i.Resume()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx := startReplicated(t), t.Context()
			s, other := r.writingOnly(), r.writingOnly()
			databaseOf(s).ShortenTimeouts()
			databaseOf(other).ShortenTimeouts()
			old := Must(s.Commit(ctx, Put(Thing("a"), 0, "0")))
			Check(t, errors.Join(other.Sync(ctx), r.standby.Stop()))
			outcome := make(chan error)
			go func() {
				_, err := s.Commit(ctx, Drop(Thing("a"), old))
				outcome <- err
			}()
			r.awaitStuckCommit()
			Check(t, endWait(r.primary))
			WantError(t, <-outcome, ErrUnknownOutcome)
			if rows := Scalar(t, adminPool(t, r.url), `SELECT count(*) FROM log`); rows != "2" {
				t.Fatalf("PostgreSQL shows %s rows, so nothing is tested", rows)
			}

			databaseOf(other).Generation().Add(1) // so that no request fails merely because its connection has gone
			var asking sync.WaitGroup
			for _, store := range []*Store{s, other} {
				for what, ask := range map[string]func() error{
					"sync": func() error { return store.Sync(ctx) },
					"get":  func() error { _, err := store.Get(ctx, Thing("a")); return err },
					"list": func() error {
						_, err := store.List(ctx, ListQuery{Selection: Selection{Resource: "things"}})
						return err
					},
					"retry": func() error { _, err := store.Commit(ctx, Drop(Thing("a"), old)); return err },
				} {
					asking.Go(func() {
						if err := ask(); !errors.Is(err, ErrUnavailable) || InternalsOf(store).State.Knows(old+1) {
							t.Errorf("a %s got %v", what, err)
						}
					})
				}
			}
			asking.Wait()

			Check(t, r.standby.Resume())
			awaitDatabase(t, other)
			_, err := other.Get(ctx, Thing("a"))
			WantError(t, err, ErrNotFound)
		})
	}
}

func TestInteropKeysThatTheStandbyLacksAreNotTaken(t *testing.T) {
	t.Parallel()
	r, ctx := startReplicated(t), t.Context()
	s := idle(t, r.url)
	var taken string
	Check(t, s.Cluster().FollowConfig(ctx, func(config ClusterConfig) error {
		taken = string(config.Credentials)
		return nil
	}))
	Check(t, r.standby.Stop())
	c, outcome := connected(t, r.url), make(chan error)
	go func() {
		outcome <- c.Amend(ctx, func(config *ClusterConfig, _ int) error {
			config.Credentials = []byte("new")
			return nil
		})
	}()
	r.awaitStuckCommit()
	Check(t, pgtest.Exec(r.primary.URL, `SELECT pg_cancel_backend(pid) `+awaitingStandby))
	WantError(t, <-outcome, ErrUnknownOutcome)
	if err := s.Sync(ctx); !errors.Is(err, ErrUnavailable) || taken != "" {
		t.Fatalf("got %v and the credentials %q", err, taken)
	}
	Check(t, r.standby.Resume())
	awaitDatabase(t, s)
	if taken != "new" {
		t.Errorf("got the credentials %q", taken)
	}
}

func TestInteropStoresReadEachOthersWritesBesideAStandby(t *testing.T) {
	t.Parallel()
	r, ctx := startReplicated(t), t.Context()
	stores := several(t, 3, onPostgres(r.url))
	var running sync.WaitGroup
	for i := range 4 * len(stores) {
		running.Go(func() {
			var revision int64
			for n := range 20 {
				revision = Must(stores[(i+n)%len(stores)].Commit(ctx, Put(Thing(fmt.Sprint(i)), revision, "0")))
				if got := Must(stores[(i+n+1)%len(stores)].Get(ctx, Thing(fmt.Sprint(i)))).Revision; got != revision {
					t.Errorf("got revision %d after %d", got, revision)
				}
			}
		})
	}
	running.Wait()
}

func TestInteropAReloadDoesNotTurnOffSyncedCommits(t *testing.T) {
	t.Parallel()
	database := pgtest.Own(t)
	s := idle(t, database.URL)
	Check(t, errors.Join(database.Reconfigure("synchronous_commit", "off"), database.Reconfigure("work_mem", "5MB")))
	Eventually(t, "the session has reloaded", func() bool { return Scalar(t, Writer(s), `SELECT current_setting('work_mem')`) == "5MB" })
	if got := Scalar(t, Writer(s), `SELECT current_setting('synchronous_commit')`); got != "on" {
		t.Errorf("synchronous_commit is %s", got)
	}
}
