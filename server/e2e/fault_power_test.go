//go:build faults

package e2e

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
)

// recovers starts the server after a cut, and checks its data through the API and on the disk.
func (b *board) recovers(verify func(*cluster)) {
	b.t.Helper()
	server, c := b.boot()
	verify(c)
	server.stop()
	if strings.Contains(server.output(), "level=ERROR") {
		b.t.Fatalf("the server logged:\n%s", server.output())
	}
	b.checkData()
}

// noteEvents counts whatever a watcher is shown as a revision that must not come again.
func (r *receipts) noteEvents(c *cluster, path string) (wait func()) {
	watch := c.watchHTTP(path + "?watch=true")
	var running sync.WaitGroup
	running.Go(func() {
		for e, err := watch.next(); err == nil && e.Type != "ERROR"; e, err = watch.next() {
			r.saw(e.Object.revision())
		}
	})
	return running.Wait
}

func (b binary) testCutUnderLoad(t *testing.T) {
	board, acknowledged, random := b.newBoard(t), newReceipts(t), seeded(0)
	for round := range 4 * *faultRounds {
		_, c := board.boot()
		acknowledged.verifyAndWrite(c)
		watcher, writers := acknowledged.noteEvents(c, configMaps), acknowledged.churn(c, round, acknowledged.untilCut)
		acknowledged.awaitMore(1 + random.IntN(500))
		board.cutPower([]loss{losesAll, losesContent}[round%2])
		writers()
		watcher()
		board.checkData()
	}
	board.recovers(acknowledged.verifyAndWrite)
}

func (b binary) testCutWithLeasesInMemory(t *testing.T) {
	const leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	board, acknowledged, random := b.newBoard(t, "--in-memory", "events,leases"), newReceipts(t), seeded(0)
	var newest int64
	renewed := func(lease object) {
		if lease.revision() <= newest {
			t.Fatalf("a Lease got revision %d, after %d", lease.revision(), newest)
		}
		newest = lease.revision()
	}
	for round := range 4 * *faultRounds {
		_, c := board.boot()
		list := c.get(leases)
		equal(t, "Leases after a start", len(list.Items), 0)
		equal(t, "the revision of the list has not gone back", list.revision() >= newest, true)
		if round > 0 {
			c.watchHTTP(fmt.Sprint(leases, "?watch=true&resourceVersion=", newest)).expectFailure(http.StatusGone)
		}
		// A write to the disk could cover for a reservation that was never synced, so some rounds have none.
		if round%2 == 1 {
			acknowledged.verifyAndWrite(c)
		}
		renewed(c.create(leases, named("node")))
		for i := range random.IntN(300) {
			renewed(c.patch(leases+"/node", fmt.Sprintf(`{"spec":{"leaseTransitions":%d}}`, i+1)))
		}
		board.cutPower(losesAll)
	}
	board.flags = nil
	board.recovers(func(c *cluster) {
		acknowledged.verifyAndWrite(c)
		renewed(c.create(leases, named("node")))
	})
}

func (b binary) testCutInFirstStart(t *testing.T) {
	board := b.newBoard(t)
	var keys string
	board.cutAtEachStep(func(how launch) *program {
		check(t, os.RemoveAll(filepath.Dir(board.dir)))
		board.disk.sync()
		server := board.serve(how)
		if server.serves() {
			keys = board.keys()
		}
		return server
	}, func(done bool) {
		if done {
			equal(t, "the kubeconfig has the token", strings.Contains(string(board.file("admin.kubeconfig")), strings.TrimSpace(string(board.file("admin.token")))), true)
		}
		board.recovers(func(c *cluster) {
			c.get(services + "/kubernetes")
			newReceipts(t).verifyAndWrite(c)
			equal(t, "keys that were handed out have changed", done && board.keys() != keys, false)
		})
	})
}

func (b binary) testCutInMigration(t *testing.T) {
	board, acknowledged := b.newBoard(t), newReceipts(t)
	server, c := board.boot()
	acknowledged.fill(c, "old", 100, 4<<10)
	acknowledged.mustSet(c, "old0", "")
	server.stop()
	toFirstFormat(t, filepath.Join(board.dir, "coracle.db"))
	putBack := board.keepCopy()
	board.cutAtEachStep(func(how launch) *program {
		putBack()
		server := board.serve(how)
		server.serves()
		return server
	}, func(bool) { board.recovers(acknowledged.clone().verifyAndWrite) })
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
	check(t, os.Rename(path, source))
	check(t, os.WriteFile(path, nil, 0o600))
	db := must(sql.Open("sqlite", path))
	db.SetMaxOpenConns(1)
	must(db.ExecContext(t.Context(), layout+string(must(os.ReadFile("../../migrations/0001_revision_log.sql")))))
	must(db.ExecContext(t.Context(), `ATTACH ? AS source`, source))
	must(db.ExecContext(t.Context(), content))
	check(t, db.Close())
	check(t, os.Remove(source))
}

func (b binary) testCutInCompaction(t *testing.T) {
	const objects = 60
	board, before, random := b.newBoard(t, "--history-size", "256Ki"), newReceipts(t), seeded(0)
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
		server := board.serve(launch{killBefore: func(step string) bool {
			if counting = counting || deleting.Load() && step == from; counting {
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
		eventually(t, "the server reaches the step", server.hasEnded)
		server.finish()
		lost := []loss{losesAll, losesContent}[random.IntN(2)]
		board.cutPower(lost)
		writers()
		t.Logf("cut before %s, after %d writes, %s", server.killed, acknowledged.count.Load(), lost)
		board.recovers(acknowledged.verifyAndWrite)
	}
}
