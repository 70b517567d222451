//go:build interop

package sqlstore

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
)

const awaitingStandby = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`

// replicated is a primary whose commits wait for a standby.
type replicated struct {
	t                *testing.T
	primary, standby *postgres.Instance
	// url names both.
	url string
}

func startReplicated(t *testing.T) replicated {
	primary := postgres.Own(t)
	standby := primary.Standby(t)
	check(t, primary.AwaitStandby())
	ports := fmt.Sprintf("&host=127.0.0.1,127.0.0.1&port=%d,%d", primary.Port(), standby.Port())
	return replicated{t, primary, standby, primary.URL + ports}
}

// writingOnly returns a store that makes no commit but those that it is asked for.
func (r replicated) writingOnly() *Store {
	s := idle(r.t, r.url)
	var writing sync.WaitGroup
	writing.Go(func() { s.writeLoop(r.t.Context()) })
	r.t.Cleanup(writing.Wait)
	return s
}

func (r replicated) awaitStuckCommit() {
	check(r.t, postgres.Exec(r.primary.URL, `DO $$ BEGIN
		WHILE NOT EXISTS (SELECT `+awaitingStandby+`) LOOP PERFORM pg_sleep(0.01), pg_stat_clear_snapshot(); END LOOP;
	END $$`))
}

// hurry shortens the time for which a store waits for an answer.
func hurry(s *Store) {
	for _, p := range []*pool{s.readers, s.writer} {
		for _, db := range p.idle {
			db.link.timeout = probeTimeout
		}
	}
}

func TestInteropACommitWaitsForTheStandbyPastItsDeadlineWhileReadsGoOn(t *testing.T) {
	t.Parallel()
	r, ctx := startReplicated(t), t.Context()
	s, other := r.writingOnly(), idle(t, r.url)
	hurry(s)
	old := must(s.Commit(ctx, put(thing("a"), 0, "0")))
	check(t, r.standby.Stop())
	_, err := s.Commit(ctx, put(thing("a"), old, "1"))
	wantError(t, err, ErrUnknownOutcome)
	_, err = s.Commit(ctx, put(thing("a"), old, "1"))
	wantError(t, err, ErrUnavailable)
	if !s.Health().WaitsForStandby {
		t.Error("the store does not say that it waits for the standby")
	}
	for _, reader := range []*Store{s, other} {
		if _, head, err := reader.Bounds(ctx); err != nil || head != old || must(reader.Get(ctx, thing("a"))).Revision != old {
			t.Fatalf("got the head %d, %v; want %d", head, err, old)
		}
	}
	for range 40 { // PostgreSQL logs one in 32
		must(NewAgentOwner(s).NextTicket(ctx))
	}
	if stuck := scalar(t, other.readers, `SELECT count(*) `+awaitingStandby); stuck != "1" {
		t.Errorf("%s sessions wait for the standby", stuck)
	}

	check(t, r.standby.Resume())
	eventually(t, "the write shows", func() bool {
		record, err := other.Get(ctx, thing("a"))
		return err == nil && record.Revision > old
	})
	if check(t, s.Clock().Save(ctx)); s.Health().WaitsForStandby {
		t.Error("the store says that it waits for a standby that is back")
	}
	check(t, errors.Join(r.primary.Crash(), r.standby.Reconfigure("synchronous_standby_names", ""), r.standby.Promote()))
	awaitDatabase(t, other)
	if got := string(must(other.Get(ctx, thing("a"))).Body); got != "1" {
		t.Errorf("after a failover the body is %s", got)
	}
}

func TestInteropACommitThatPostgreSQLShowsTooSoonIsNeitherAcknowledgedNorShown(t *testing.T) {
	t.Parallel()
	for name, endWait := range map[string]func(*postgres.Instance) error{
		"cancelled": func(i *postgres.Instance) error {
			return postgres.Exec(i.URL, `SELECT pg_cancel_backend(pid) `+awaitingStandby)
		},
		"terminated": func(i *postgres.Instance) error {
			return postgres.Exec(i.URL, `SELECT pg_terminate_backend(pid) `+awaitingStandby)
		},
		"restarted": func(i *postgres.Instance) error { return errors.Join(i.Crash(), i.Resume()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx := startReplicated(t), t.Context()
			s, other := r.writingOnly(), r.writingOnly()
			hurry(s)
			hurry(other)
			old := must(s.Commit(ctx, put(thing("a"), 0, "0")))
			check(t, errors.Join(other.Sync(ctx), r.standby.Stop()))
			outcome := make(chan error)
			go func() {
				_, err := s.Commit(ctx, drop(thing("a"), old))
				outcome <- err
			}()
			r.awaitStuckCommit()
			check(t, endWait(r.primary))
			wantError(t, <-outcome, ErrUnknownOutcome)
			if rows := scalar(t, connected(t, r.url).reader, `SELECT count(*) FROM log`); rows != "2" {
				t.Fatalf("PostgreSQL shows %s rows, so nothing is tested", rows)
			}

			other.sharing.losses.Add(1) // so that no request fails merely because its connection has gone
			var asking sync.WaitGroup
			for _, store := range []*Store{s, other} {
				for what, ask := range map[string]func() error{
					"sync": func() error { return store.Sync(ctx) },
					"get":  func() error { _, err := store.Get(ctx, thing("a")); return err },
					"list": func() error {
						_, err := store.List(ctx, ListQuery{Selection: Selection{Resource: "things"}})
						return err
					},
					"retry": func() error { _, err := store.Commit(ctx, drop(thing("a"), old)); return err },
				} {
					asking.Go(func() {
						if err := ask(); !errors.Is(err, ErrUnavailable) || store.hasNoticed(old+1) {
							t.Errorf("a %s got %v", what, err)
						}
					})
				}
			}
			asking.Wait()

			check(t, r.standby.Resume())
			awaitDatabase(t, other)
			_, err := other.Get(ctx, thing("a"))
			wantError(t, err, ErrNotFound)
		})
	}
}

func TestInteropKeysThatTheStandbyLacksAreNotTaken(t *testing.T) {
	t.Parallel()
	r, ctx := startReplicated(t), t.Context()
	s := idle(t, r.url)
	var taken string
	check(t, s.Cluster().FollowConfig(ctx, func(common ClusterConfig) error {
		taken = string(common.Credentials)
		return nil
	}))
	check(t, r.standby.Stop())
	c, outcome := connected(t, r.url), make(chan error)
	go func() {
		outcome <- c.Amend(ctx, func(common *ClusterConfig, _ int) error {
			common.Credentials = []byte("new")
			return nil
		})
	}()
	r.awaitStuckCommit()
	check(t, postgres.Exec(r.primary.URL, `SELECT pg_cancel_backend(pid) `+awaitingStandby))
	wantError(t, <-outcome, ErrUnknownOutcome)
	if err := s.Sync(ctx); !errors.Is(err, ErrUnavailable) || taken != "" {
		t.Fatalf("got %v and the credentials %q", err, taken)
	}
	check(t, r.standby.Resume())
	if awaitDatabase(t, s); taken != "new" {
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
				revision = must(stores[(i+n)%len(stores)].Commit(ctx, put(thing(fmt.Sprint(i)), revision, "0")))
				if got := must(stores[(i+n+1)%len(stores)].Get(ctx, thing(fmt.Sprint(i)))).Revision; got != revision {
					t.Errorf("got revision %d after %d", got, revision)
				}
			}
		})
	}
	running.Wait()
}

func TestInteropAReloadDoesNotTurnOffSyncedCommits(t *testing.T) {
	t.Parallel()
	database := postgres.Own(t)
	s := idle(t, database.URL)
	check(t, errors.Join(database.Reconfigure("synchronous_commit", "off"), database.Reconfigure("work_mem", "5MB")))
	eventually(t, "the session has reloaded", func() bool { return scalar(t, s.writer, `SELECT current_setting('work_mem')`) == "5MB" })
	if got := scalar(t, s.writer, `SELECT current_setting('synchronous_commit')`); got != "on" {
		t.Errorf("synchronous_commit is %s", got)
	}
}
