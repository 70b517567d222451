//go:build faults

package faults

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

// recovers starts the server after a cut, and checks its data through the API and on the disk.
func (b *board) recovers(verify func(*e2e.Cluster)) {
	b.t.Helper()
	server, c := b.boot()
	verify(c)
	server.stop()
	if strings.Contains(server.output(), "level=ERROR") {
		b.t.Fatalf("the server logged:\n%s", server.output())
	}
	b.checkData()
}

// noteEvents records each revision that a watcher is shown, since none may be used again.
func (r *writeLog) noteEvents(c *e2e.Cluster, path string) (wait func()) {
	watch := c.WatchHTTP(path + "?watch=true")
	var running sync.WaitGroup
	running.Go(func() {
		for e, err := watch.Next(); err == nil && e.Type != "ERROR"; e, err = watch.Next() {
			r.saw(e.Object.Revision())
		}
	})
	return running.Wait
}

func testCutUnderLoad(t *testing.T) {
	b := e2e.Build(t)
	board, acknowledged, random := newBoard(t, b), newWriteLog(t), seeded(0)
	for round := range 4 * *faultRounds {
		_, c := board.boot()
		acknowledged.verifyAndWrite(c)
		watcher, writers := acknowledged.noteEvents(c, e2e.ConfigMaps), acknowledged.churn(c, round, acknowledged.untilCut)
		acknowledged.awaitMore(1 + random.IntN(500))
		board.cutPower([]loss{losesAll, losesContent}[round%2])
		writers()
		watcher()
		board.checkData()
	}
	board.recovers(acknowledged.verifyAndWrite)
}

func testCutWithLeasesInMemory(t *testing.T) {
	b := e2e.Build(t)
	const leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	board, acknowledged, random := newBoard(t, b, "--in-memory", "events,leases"), newWriteLog(t), seeded(0)
	var newest int64
	renewed := func(lease e2e.Object) {
		if lease.Revision() <= newest {
			t.Fatalf("a Lease got revision %d, after %d", lease.Revision(), newest)
		}
		newest = lease.Revision()
	}
	for round := range 4 * *faultRounds {
		_, c := board.boot()
		list := c.Get(leases)
		e2e.Equal(t, "Leases after a start", len(list.Items), 0)
		e2e.Equal(t, "the revision of the list has not gone back", list.Revision() >= newest, true)
		if round > 0 {
			c.WatchHTTP(fmt.Sprint(leases, "?watch=true&resourceVersion=", newest)).ExpectFailure(http.StatusGone)
		}
		// A write to the disk could cover for a reservation that was never synced, so some rounds have none.
		if round%2 == 1 {
			acknowledged.verifyAndWrite(c)
		}
		renewed(c.Create(leases, e2e.Named("node")))
		for i := range random.IntN(300) {
			renewed(c.Patch(leases+"/node", fmt.Sprintf(`{"spec":{"leaseTransitions":%d}}`, i+1)))
		}
		board.cutPower(losesAll)
	}
	board.flags = nil
	board.recovers(func(c *e2e.Cluster) {
		acknowledged.verifyAndWrite(c)
		renewed(c.Create(leases, e2e.Named("node")))
	})
}

func testCutInFirstStart(t *testing.T) {
	b := e2e.Build(t)
	board := newBoard(t, b)
	var keys string
	board.cutAtEachStep(func(how startOptions) *program {
		e2e.Check(t, os.RemoveAll(filepath.Dir(board.dir)))
		board.disk.sync()
		server := board.serve(how)
		if server.serves() {
			keys = board.keys()
		}
		return server
	}, func(done bool) {
		if done {
			e2e.Equal(t, "the kubeconfig has the token",
				strings.Contains(string(board.file("admin.kubeconfig")), strings.TrimSpace(string(board.file("admin.token")))), true)
		}
		board.recovers(func(c *e2e.Cluster) {
			c.Get(e2e.Services + "/kubernetes")
			newWriteLog(t).verifyAndWrite(c)
			e2e.Equal(t, "keys that were handed out have changed", done && board.keys() != keys, false)
		})
	})
}

func testCutInMigration(t *testing.T) {
	b := e2e.Build(t)
	board, acknowledged := newBoard(t, b), newWriteLog(t)
	server, c := board.boot()
	acknowledged.fill(c, "old", 100, 4<<10)
	acknowledged.mustSet(c, "old0", "")
	server.stop()
	toFirstFormat(t, filepath.Join(board.dir, "coracle.db"))
	board.cutAtEachStep(board.startFromCopy(), func(bool) { board.recovers(acknowledged.clone().verifyAndWrite) })
}

// toFirstFormat rebuilds a database from the first migration alone, with the same ConfigMaps and namespaces.
func toFirstFormat(t *testing.T, path string) {
	const layout = `
		PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
		PRAGMA application_id = 0x4352434c; PRAGMA user_version = 1;`
	const content = `
		INSERT INTO log SELECT revision, resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body
			FROM source.log WHERE resource IN ('configmaps', 'namespaces');
		INSERT INTO latest SELECT resource, key, revision, live, uptime, labels, fields
			FROM source.latest WHERE resource IN ('configmaps', 'namespaces');`
	source := path + ".source"
	e2e.Check(t, os.Rename(path, source))
	e2e.Check(t, os.WriteFile(path, nil, 0o600))
	db := e2e.Must(sql.Open("sqlite", path))
	db.SetMaxOpenConns(1)
	e2e.Must(db.ExecContext(t.Context(), layout+string(e2e.Must(os.ReadFile("../../../migrations/0001_revision_log.sql")))))
	e2e.Must(db.ExecContext(t.Context(), `ATTACH ? AS source`, source))
	e2e.Must(db.ExecContext(t.Context(), content))
	e2e.Check(t, db.Close())
	e2e.Check(t, os.Remove(source))
}

func testCutInCompaction(t *testing.T) {
	b := e2e.Build(t)
	const objects = 60
	board, before, random := newBoard(t, b, "--history-size", "256Ki"), newWriteLog(t), seeded(0)
	server, c := board.boot()
	// The objects that stay are at the end of the file, so shrinking has to move them.
	before.fill(c, "gone", objects, 64<<10)
	before.fill(c, "kept", 20, 16<<10)
	server.stop()
	putBack := board.keepCopy()
	for round := range 6 * *faultRounds {
		putBack()
		// Half of the cuts come among the deletes and compactions, and half once the file is about to shrink.
		from, steps := "sync coracle.db-wal", random.IntN(objects)
		if round%2 == 1 {
			from, steps = "truncate coracle.db", round/2%3
		}
		var deleting atomic.Bool
		counting := false
		server := board.serve(startOptions{killBefore: func(step string) bool {
			counting = counting || deleting.Load() && step == from
			if counting {
				steps--
			}
			return steps < 0
		}})
		server.serves()
		c, acknowledged := board.connect(), before.clone()
		deleting.Store(true)
		for i := range objects {
			if !acknowledged.untilCut(acknowledged.set(c, fmt.Sprint("gone", i), "")) {
				break
			}
		}
		writers := acknowledged.churn(c, round, acknowledged.untilCut)
		e2e.Eventually(t, "the server reaches the step", server.hasEnded)
		server.finish()
		lost := []loss{losesAll, losesContent}[random.IntN(2)]
		board.cutPower(lost)
		writers()
		t.Logf("cut before %s, after %d writes, %s", server.killed, acknowledged.count.Load(), lost)
		board.recovers(acknowledged.verifyAndWrite)
	}
}
