//go:build faults

package e2e

import (
	"flag"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
)

var (
	faultRounds = flag.Int("rounds", 1, "repeat each series of power cuts this many times")
	faultSeed   = flag.Uint64("seed", 1, "choose the writes and the power cuts by this number")
)

func seeded(stream int) *rand.Rand { return rand.New(rand.NewPCG(*faultSeed, uint64(stream))) }

// TestFaults does to the built binary what a board does to it.
func TestFaults(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("these tests need root, for loop devices, cgroups and namespaces")
	}
	b := build(t)
	together(t, map[string]func(*testing.T){
		"power cut under load":            b.testCutUnderLoad,
		"power cut with leases in memory": b.testCutWithLeasesInMemory,
		"power cut in the first start":    b.testCutInFirstStart,
		"power cut in a migration":        b.testCutInMigration,
		"power cut in an upgrade":         b.testCutInUpgrade,
		"power cut that tears the WAL":    b.testTornWAL,
		"power cut that tears a page":     b.testTornCheckpoint,
		"power cut in encryption":         b.testCutInEncryption,
		"power cut in compaction":         b.testCutInCompaction,
		"power cut in a backup":           b.testCutInBackup,
		"power cut in a restore":          b.testCutInRestore,
		"full of its own data":            b.testFilledByServer,
		"full of a neighbour's":           b.testFilledByNeighbour,
		"full whatever is freed":          b.testFilledByGreedyNeighbour,
		"full with the reserve spent":     b.testFullWithoutReserve,
		"full, and a copy":                b.testFullCopyWithoutReserve,
		"full, and deletes rewrite":       b.testDeletesThatRewrite,
		"full, and marks do not fit":      b.testMarksThatDoNotFit,
		"full, and the WAL does not fit":  b.testWALThatDoesNotFit,
		"stall of the file system":        b.testFrozenFileSystem,
		"stall and pause under a fleet":   b.testFleetInAStall,
		"stall of the device":             b.testStalledDevice,
		"stall of the device, often":      b.testStutteringDevice,
		"stall at 20 writes a second":     b.testSlowDevice,
		"network arrives and changes":     b.testNewAddressAndName,
		"network of an agent":             b.testAgentsNetwork,
		"services of an agent":            b.testAgentsServices,
		"idle agent":                      b.testIdleAgent,
		"power cut in a join":             b.testCutInJoin,
	})
}

// together runs subtests all at once, whatever -parallel says, because they mostly wait.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}
