package cli

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/coracle/coracle/server"
)

const mib = 1 << 20

func TestTheTightestThrottleAboveTheProcessCounts(t *testing.T) {
	files := fstest.MapFS{
		"sys/fs/cgroup/a/memory.high":       {Data: []byte("300\n")},
		"sys/fs/cgroup/a/b/memory.high":     {Data: []byte("max\n")},
		"sys/fs/cgroup/a/b/c:d/memory.high": {Data: []byte("500\n")},
		"sys/fs/cgroup/a/e/memory.high":     {Data: []byte("200\n")},
	}
	check := func(memberships string, want int64) {
		files["proc/self/cgroup"] = &fstest.MapFile{Data: []byte(memberships)}
		if got := throttlingLimit(files); got != want {
			t.Errorf("in %q: got %d, want %d", memberships, got, want)
		}
	}
	check("0::/a/b/c:d\n", 300)
	check("1:cpu:/x\n0::/a/e\n", 200)
	check("0::/other\n", unlimited)
	check("4:memory:/a\n", unlimited)
	check("", unlimited)
	files["sys/fs/cgroup/memory.high"] = &fstest.MapFile{Data: []byte("8589934592\n")} // as a container sees its own
	check("0::/\n", 8<<30)
}

// isolateCollector gives a test the settings of a process that has started with these variables.
func isolateCollector(t *testing.T, gogc, gomemlimit string, limit int64) {
	t.Setenv("GOGC", gogc)
	t.Setenv("GOMEMLIMIT", gomemlimit)
	percent, before := debug.SetGCPercent(100), debug.SetMemoryLimit(limit)
	t.Cleanup(func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(before)
	})
}

func TestGoLeavesRoomInTheCgroup(t *testing.T) {
	inMemory := server.Config{InMemoryResources: []string{"events"}, InMemoryBytes: 32 * mib}
	for name, c := range map[string]struct {
		gogc         string
		config       server.Config
		cgroup, want int64
	}{
		"with no limit":          {cgroup: unlimited, want: unlimited},
		"with the ballast":       {cgroup: 120 * mib, config: server.DefaultConfig(), want: 100 * mib},
		"without the ballast":    {cgroup: 120 * mib, gogc: "100", want: 84 * mib},
		"with objects in memory": {cgroup: 120 * mib, config: inMemory, want: 68 * mib},
		"with next to nothing":   {cgroup: 24 * mib, want: 24 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			isolateCollector(t, c.gogc, "", unlimited)
			newMemoryManager(&c.config, func() int64 { return c.cgroup })
			if got := debug.SetMemoryLimit(-1); got != c.want {
				t.Errorf("got a limit of %d, want %d", got, c.want)
			}
		})
	}
}

func TestGOMEMLIMITWinsAndIsNotSpentOnBallast(t *testing.T) {
	isolateCollector(t, "", "24MiB", 24*mib)
	c := newMemoryManager(new(server.Config), func() int64 { return 512 * mib })
	if limit := debug.SetMemoryLimit(-1); limit != 24*mib || len(c.ballast) != 3*mib {
		t.Errorf("got a limit of %d and %d bytes of ballast", limit, len(c.ballast))
	}
}

func TestAChangedCgroupLimitIsFollowedUnderLoad(t *testing.T) {
	isolateCollector(t, "100", "", unlimited)
	synctest.Test(t, func(t *testing.T) {
		var cgroup atomic.Int64
		cgroup.Store(unlimited)
		go newMemoryManager(new(server.Config), cgroup.Load).run(t.Context())
		for _, step := range [][2]int64{{120 * mib, 84 * mib}, {unlimited, unlimited}} {
			cgroup.Store(step[0])
			runtime.KeepAlive(make([]byte, 2*quietBytes))
			time.Sleep(memoryCheckInterval)
			synctest.Wait()
			if got := debug.SetMemoryLimit(-1); got != step[1] {
				t.Errorf("got a limit of %d, want %d", got, step[1])
			}
		}
	})
}
