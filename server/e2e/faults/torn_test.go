//go:build faults

package faults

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

	"github.com/coracle/coracle/server/e2e"
)

const sectorBytes = 4096

// tearSectors garbles some of the sectors that a program was writing to a file when the power went, and at least one.
// That takes the whole sector, with whatever else had been synced in it.
func (b *board) tearSectors(p *program, name string, random *rand.Rand) {
	b.t.Helper()
	file := e2e.Must(os.OpenFile(filepath.Join(b.dir, name), os.O_WRONLY, 0))
	defer file.Close()
	size, sectors := e2e.Must(file.Stat()).Size(), slices.Sorted(maps.Keys(p.unsynced[name]))
	e2e.Equal(b.t, "some sectors were being written", len(sectors) > 0, true)
	for i, sector := range sectors {
		if garbage := make([]byte, max(min(size-sector*sectorBytes, sectorBytes), 0)); i == 0 || random.IntN(3) == 0 {
			for j := range len(garbage) * random.IntN(2) { // or else zeros
				garbage[j] = byte(random.Int())
			}
			e2e.Must(file.WriteAt(garbage, sector*sectorBytes))
		}
	}
	e2e.Check(b.t, file.Sync())
}

// cutDuring has writers go on until the server is about to sync a file, after some earlier syncs of it.
func (b *board) cutDuring(name string, earlierSyncs int, acknowledged *writeLog, round int) *program {
	var isWriting atomic.Bool
	server := b.serve(startOptions{killBefore: func(step string) bool {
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

func testTornWAL(t *testing.T) {
	b := e2e.Build(t)
	board, acknowledged, random := newBoard(t, b), newWriteLog(t), seeded(0)
	for round := range 6 * *faultRounds {
		server := board.cutDuring("coracle.db-wal", random.IntN(80), acknowledged, round)
		e2e.Equal(t, "the log", strings.Contains(server.output(), "level=ERROR"), false)
		if len(server.unsynced["coracle.db-wal"]) > 0 { // a checkpoint starts with a sync of nothing
			board.tearSectors(server, "coracle.db-wal", random)
		}
		board.checkData()
	}
	board.recovers(acknowledged.verifyAndWrite)
}

// A torn checkpoint destroys pages that the WAL has no copy of. No server can recover those, but it must report the damage.
func testTornCheckpoint(t *testing.T) {
	b := e2e.Build(t)
	for round := range 3 * *faultRounds {
		board, acknowledged, random := newBoard(t, b), newWriteLog(t), seeded(round)
		board.tearSectors(board.cutDuring("coracle.db", 1, acknowledged, round), "coracle.db", random)
		checking := board.start(startOptions{}, "check", "--data-dir", board.dir)
		e2e.Eventually(t, "check ends", checking.hasEnded)
		if checking.status == 0 {
			board.recovers(acknowledged.verifyAndWrite)
			continue
		}
		server := board.serve(startOptions{})
		e2e.Eventually(t, "the server names the file", func() bool { return strings.Contains(server.output(), "coracle.db") })
		e2e.Eventually(t, "it stops or serves", func() bool {
			return server.hasEnded() || strings.Contains(server.output(), "export KUBECONFIG=")
		})
		if server.hasEnded() {
			continue
		}
		c := board.connect()
		c.Expect(http.StatusInternalServerError, http.MethodGet, "/readyz/database", "")
		for name, want := range acknowledged.objects {
			got := e2e.Must(c.Try(http.MethodGet, fmt.Sprint(e2e.ConfigMaps, "/", name), ""))
			_, isInDoubt := acknowledged.inDoubt[name]
			if got.Code < http.StatusInternalServerError && !isInDoubt && got.Object().Data["v"] != want.value {
				t.Errorf("%s is served as %.100s, but %.20q was acknowledged", name, got.Body, want.value)
			}
		}
	}
}

func testCutInUpgrade(t *testing.T) {
	b := e2e.Build(t)
	e2e.EachRelease(t, "sqlite", func(r e2e.ReleaseData) {
		board := newBoard(r.T, b)
		e2e.Check(r.T, os.CopyFS(board.dir, os.DirFS(r.Path("data"))))
		board.cutAtEachStep(board.startFromCopy(), func(bool) {
			board.recovers(func(c *e2e.Cluster) {
				r.WantObjects(c)
				r.WantCredentials(c)
			})
		})
	})
}
