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
	// A burst allocates more than burstBytes. It is over once an interval passes in which less than quietBytes is allocated.
	memoryCheckInterval = 5 * time.Second
	burstBytes          = 4 << 20
	quietBytes          = 1 << 20
)

// memoryManager sets Go's memory limit, and returns free memory to the kernel. Both act on the whole process,
// so they belong to the command and not to the server package.
type memoryManager struct {
	inMemoryBytes int64 // what SQLite may hold of objects, outside Go's heap
	cgroupLimit   func() int64
}

// newMemoryManager sets Go's memory limit at once.
func newMemoryManager(config *server.Config, cgroupLimit func() int64) *memoryManager {
	m := &memoryManager{cgroupLimit: cgroupLimit}
	if len(config.InMemoryResources) > 0 {
		m.inMemoryBytes = config.InMemoryBytes
	}
	m.applyCgroupLimit()
	return m
}

// applyCgroupLimit derives Go's memory limit from the cgroup's, unless GOMEMLIMIT has set one.
func (m *memoryManager) applyCgroupLimit() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(goMemoryLimit(m.cgroupLimit(), m.inMemoryBytes))
	}
}

// run returns memory to the kernel after each burst of work, which Go by itself takes minutes to do.
func (m *memoryManager) run(ctx context.Context) {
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
			m.applyCgroupLimit() // the cgroup's limit can change, which matters only under load
		} else if hadBurst {
			runtime.GC() // a sync.Pool takes two collections to empty
			debug.FreeOSMemory()
			allocatedAtRelease, goroutinesAtRelease = allocated, goroutines
		}
		allocatedAtTick = allocated
	}
}
