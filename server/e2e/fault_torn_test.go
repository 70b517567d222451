//go:build faults

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

const sectorBytes = 4096

// tearSectors garbles some of the sectors that a program was writing to a file when the power went, and at least one.
// That takes the whole sector, with whatever else had been synced in it.
func (b *board) tearSectors(p *program, name string, random *rand.Rand) {
	b.t.Helper()
	file := must(os.OpenFile(filepath.Join(b.dir, name), os.O_WRONLY, 0))
	defer file.Close()
	size, sectors := must(file.Stat()).Size(), slices.Sorted(maps.Keys(p.unsynced[name]))
	equal(b.t, "some sectors were being written", len(sectors) > 0, true)
	for i, sector := range sectors {
		if garbage := make([]byte, max(min(size-sector*sectorBytes, sectorBytes), 0)); i == 0 || random.IntN(3) == 0 {
			for j := range len(garbage) * random.IntN(2) { // or else zeros
				garbage[j] = byte(random.Int())
			}
			must(file.WriteAt(garbage, sector*sectorBytes))
		}
	}
	check(b.t, file.Sync())
}

// cutDuring has writers go on until the server is about to sync a file, after some earlier syncs of it.
func (b *board) cutDuring(name string, earlierSyncs int, acknowledged *receipts, round int) *program {
	var isWriting atomic.Bool
	server := b.serve(launch{killBefore: func(step string) bool {
		if isWriting.Load() && step == "sync "+name {
			earlierSyncs--
		}
		return earlierSyncs < 0
	}})
	server.serves()
	c := b.connect()
	acknowledged.verifyAndWrite(c)
	isWriting.Store(true)
	writers := acknowledged.churn(c, round, acknowledged.untilCut)
	server.finish()
	b.cutPower(losesAll)
	writers()
	return server
}

func (b binary) testTornWAL(t *testing.T) {
	board, acknowledged, random := b.newBoard(t), newReceipts(t), seeded(0)
	for round := range 6 * *faultRounds {
		server := board.cutDuring("coracle.db-wal", random.IntN(80), acknowledged, round)
		equal(t, "the log", strings.Contains(server.output(), "level=ERROR"), false)
		if len(server.unsynced["coracle.db-wal"]) > 0 { // a checkpoint starts with a sync of nothing
			board.tearSectors(server, "coracle.db-wal", random)
		}
		board.checkData()
	}
	board.recovers(acknowledged.verifyAndWrite)
}

// A torn checkpoint takes pages with it that the WAL has no copy of. No server can have those, but it must say so.
func (b binary) testTornCheckpoint(t *testing.T) {
	for round := range 3 * *faultRounds {
		board, acknowledged, random := b.newBoard(t), newReceipts(t), seeded(round)
		board.tearSectors(board.cutDuring("coracle.db", 1, acknowledged, round), "coracle.db", random)
		checking := board.start(launch{}, "check", "--data-dir", board.dir)
		if eventually(t, "check ends", checking.hasEnded); checking.status == 0 {
			board.recovers(acknowledged.verifyAndWrite)
			continue
		}
		server := board.serve(launch{})
		eventually(t, "the server names the file", func() bool { return strings.Contains(server.output(), "coracle.db") })
		eventually(t, "it stops or serves", func() bool { return server.hasEnded() || strings.Contains(server.output(), "export KUBECONFIG=") })
		if server.hasEnded() {
			continue
		}
		c := board.connect()
		c.expect(http.StatusInternalServerError, http.MethodGet, "/readyz/database", "")
		for name, want := range acknowledged.objects {
			got := must(c.try(http.MethodGet, fmt.Sprint(configMaps, "/", name), ""))
			_, isInDoubt := acknowledged.inDoubt[name]
			if got.code < http.StatusInternalServerError && !isInDoubt && got.object().Data["v"] != want.value {
				t.Errorf("%s is served as %.100s, but %.20q was acknowledged", name, got.body, want.value)
			}
		}
	}
}

func (b binary) testCutInUpgrade(t *testing.T) {
	eachRelease(t, "sqlite", func(r releaseData) {
		board := b.newBoard(r.t)
		check(r.t, os.CopyFS(board.dir, os.DirFS(r.path("data"))))
		putBack := board.keepCopy()
		board.cutAtEachStep(func(how launch) *program {
			putBack()
			server := board.serve(how)
			server.serves()
			return server
		}, func(bool) {
			board.recovers(func(c *cluster) {
				r.wantObjects(c)
				r.wantCredentials(c)
			})
		})
	})
}
