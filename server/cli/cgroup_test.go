//go:build faults

package cli

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// joinLimitedCgroup moves this process into a new cgroup, whose parent has the limit.
func joinLimitedCgroup(t *testing.T, limit string) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	check(err)
	// In version 2 a cgroup with processes hands no controller down, so the new ones go beside it.
	_, group, _ := strings.Cut(strings.TrimSpace(string(memberships)), "0::")
	own, above, limitFile := "/sys/fs/cgroup"+group, "/sys/fs/cgroup"+filepath.Dir(group), "memory.max"
	if _, rest, isV1 := strings.Cut(string(memberships), ":memory:"); isV1 {
		own = "/sys/fs/cgroup/memory" + strings.Split(rest, "\n")[0]
		above, limitFile = own, "memory.limit_in_bytes"
	}
	limited, err := os.MkdirTemp(above, "coracle-test")
	check(err)
	t.Cleanup(func() { check(os.Remove(limited)) })
	check(os.WriteFile(limited+"/"+limitFile, []byte(limit), 0))
	check(os.Mkdir(limited+"/inner", 0o700))
	t.Cleanup(func() { check(os.Remove(limited + "/inner")) })
	check(os.WriteFile(limited+"/inner/cgroup.procs", []byte("0"), 0))
	t.Cleanup(func() { check(os.WriteFile(own+"/cgroup.procs", []byte("0"), 0)) })
}

type stopOnOutput context.CancelFunc

func (stop stopOnOutput) Write(text []byte) (int, error) {
	stop()
	return len(text), nil
}

func TestFaultServeKeepsGoWithinARealCgroup(t *testing.T) {
	isolateCollector(t, "", "", unlimited)
	joinLimitedCgroup(t, "120M")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	app := &cli.App{Commands: []*cli.Command{Serve()}, Writer: stopOnOutput(stop)}
	err := app.RunContext(ctx, []string{"coracle", "serve", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0"})
	if limit := debug.SetMemoryLimit(-1); err != nil || limit != 100*mib {
		t.Errorf("got a limit of %d, and %v", limit, err)
	}
}
