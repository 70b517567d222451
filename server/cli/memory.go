package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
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

// tendMemory paces the collector and hands memory back after each burst of work, which Go by itself takes minutes to do.
// It belongs to the command because it acts on the whole process.
func tendMemory(ctx context.Context) {
	if os.Getenv("GOGC") == "" {
		defer runtime.KeepAlive(make([]byte, ballastBytes))
		debug.SetGCPercent(gcPercent)
	}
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
		if worthIt && allocated-allocatedAtTick < quietBytes {
			runtime.GC() // a sync.Pool takes two collections to empty
			debug.FreeOSMemory()
			allocatedAtRelease, goroutinesAtRelease = allocated, goroutines
		}
		allocatedAtTick = allocated
	}
}
