//go:build faults

package faults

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
	runAllAtOnce(t, map[string]func(*testing.T){
		"power cut under load":            testCutUnderLoad,
		"power cut with leases in memory": testCutWithLeasesInMemory,
		"power cut in the first start":    testCutInFirstStart,
		"power cut in a migration":        testCutInMigration,
		"power cut in an upgrade":         testCutInUpgrade,
		"power cut that tears the WAL":    testTornWAL,
		"power cut that tears a page":     testTornCheckpoint,
		"power cut in encryption":         testCutInEncryption,
		"power cut in compaction":         testCutInCompaction,
		"power cut in a backup":           testCutInBackup,
		"power cut in a restore":          testCutInRestore,
		"full of its own data":            testFilledByServer,
		"full of a neighbour's":           testFilledByNeighbour,
		"full whatever is freed":          testFilledByGreedyNeighbour,
		"full with the reserve spent":     testFullWithoutReserve,
		"full, and a copy":                testFullCopyWithoutReserve,
		"full, and deletes rewrite":       testDeletesThatRewrite,
		"full, and marks do not fit":      testMarksThatDoNotFit,
		"full, and the WAL does not fit":  testWALThatDoesNotFit,
		"stall of the file system":        testFrozenFileSystem,
		"stall and pause under a fleet":   testFleetInAStall,
		"stall of the device":             testStalledDevice,
		"stall of the device, often":      testStutteringDevice,
		"stall at 20 writes a second":     testSlowDevice,
		"network arrives and changes":     testNewAddressAndName,
		"network of an agent":             testAgentsNetwork,
		"services of an agent":            testAgentsServices,
		"idle agent":                      testIdleAgent,
		"power cut in a join":             testCutInJoin,
	})
}

// runAllAtOnce runs subtests all at once, whatever -parallel says, because they mostly wait.
func runAllAtOnce(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}
