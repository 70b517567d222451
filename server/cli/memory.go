package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/coracle/coracle/server"
)

const (
	// With a live heap of a few megabytes, Go would collect hundreds of times a second under load.
	// The ballast is never touched, so it takes no memory, but the collector paces itself as if it did:
	// the heap grows by half of the live data plus half of the ballast between collections. docs/performance.md has what that gains.
	ballastBytes = 16 << 20
	gcPercent    = 50

	// A burst is worth cleaning up after, and it is over once an interval passes with little allocated.
	memoryCheckInterval = 5 * time.Second
	burstBytes          = 4 << 20
	quietBytes          = 1 << 20
)

// memoryManager holds the settings of Go's collector. They belong to the command because they act on the whole process.
type memoryManager struct {
	ballast       []byte
	inMemoryBytes int64
	cgroupLimit   func() int64
}

// newMemoryManager sets whatever GOGC and GOMEMLIMIT have not.
func newMemoryManager(config *server.Config, cgroupLimit func() int64) *memoryManager {
	m := &memoryManager{cgroupLimit: cgroupLimit}
	if len(config.InMemoryResources) > 0 {
		m.inMemoryBytes = config.InMemoryBytes
	}
	if os.Getenv("GOGC") == "" {
		// The ballast counts towards GOMEMLIMIT, and must not use up a small one.
		m.ballast = make([]byte, min(ballastBytes, debug.SetMemoryLimit(-1)/8))
		debug.SetGCPercent(gcPercent)
	}
	m.applyCgroupLimit()
	return m
}

func (m *memoryManager) applyCgroupLimit() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(goMemoryLimit(m.cgroupLimit(), m.inMemoryBytes, int64(len(m.ballast))))
	}
}

// run hands memory back after each burst of work, which Go by itself takes minutes to do.
func (m *memoryManager) run(ctx context.Context) {
	defer runtime.KeepAlive(m.ballast)
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/sched/goroutines:goroutines"}}
	var allocatedAtTick, allocatedAtRelease, goroutinesAtRelease uint64
	for ticker := time.NewTicker(memoryCheckInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(samples)
		allocated, goroutines := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		// Clients that leave free much and allocate nothing.
		hadBurst := allocated-allocatedAtRelease > burstBytes || goroutines < goroutinesAtRelease/2
		if allocated-allocatedAtTick >= quietBytes {
			m.applyCgroupLimit() // its limit can change, which matters only under load
		} else if hadBurst {
			runtime.GC() // a sync.Pool takes two collections to empty
			debug.FreeOSMemory()
			allocatedAtRelease, goroutinesAtRelease = allocated, goroutines
		}
		allocatedAtTick = allocated
	}
}
