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
	// the heap grows by half of the live data plus half of the ballast between collections.
	ballastBytes = 16 << 20
	gcPercent    = 50

	// A burst is worth cleaning up after, and it is over once an interval passes with little allocated.
	tendInterval = 5 * time.Second
	burstBytes   = 4 << 20
	quietBytes   = 1 << 20
)

// collector holds the settings of Go's collector. They belong to the command because they act on the whole process.
type collector struct {
	ballast     []byte
	inMemory    int64
	cgroupLimit func() int64
}

// paceCollector sets whatever GOGC and GOMEMLIMIT have not.
func paceCollector(config *server.Config, cgroupLimit func() int64) *collector {
	c := &collector{cgroupLimit: cgroupLimit}
	if len(config.InMemoryResources) > 0 {
		c.inMemory = config.InMemoryBytes
	}
	if os.Getenv("GOGC") == "" {
		// The ballast counts towards GOMEMLIMIT, and must not use up a small one.
		c.ballast = make([]byte, min(ballastBytes, debug.SetMemoryLimit(-1)/8))
		debug.SetGCPercent(gcPercent)
	}
	c.followCgroup()
	return c
}

func (c *collector) followCgroup() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(goMemoryLimit(c.cgroupLimit(), c.inMemory, int64(len(c.ballast))))
	}
}

// tend hands memory back after each burst of work, which Go by itself takes minutes to do.
func (c *collector) tend(ctx context.Context) {
	defer runtime.KeepAlive(c.ballast)
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/sched/goroutines:goroutines"}}
	var allocatedAtTick, allocatedAtRelease, goroutinesAtRelease uint64
	for ticker := time.NewTicker(tendInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(samples)
		allocated, goroutines := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		// Clients that leave free much and allocate nothing.
		worthIt := allocated-allocatedAtRelease > burstBytes || goroutines < goroutinesAtRelease/2
		if allocated-allocatedAtTick >= quietBytes {
			c.followCgroup() // its limit can change, which matters only under load
		} else if worthIt {
			runtime.GC() // a sync.Pool takes two collections to empty
			debug.FreeOSMemory()
			allocatedAtRelease, goroutinesAtRelease = allocated, goroutines
		}
		allocatedAtTick = allocated
	}
}
