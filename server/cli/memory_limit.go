package cli

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	unlimited = math.MaxInt64
	// A cgroup is charged for more than Go's memory: SQLite's caches and the code in use, which are
	// about constant, and the kernel's socket buffers and unwritten pages, which get a share.
	fixedOverheadBytes = 24 << 20
	kernelShare        = 10
)

// goMemoryLimit is what Go may use of a cgroup's limit, when SQLite may hold inMemory bytes of objects.
func goMemoryLimit(cgroup, inMemory, ballast int64) int64 {
	if cgroup == unlimited {
		return unlimited
	}
	// With less than a third, the collector would never rest.
	resident := max(cgroup-cgroup/kernelShare-fixedOverheadBytes-inMemory, cgroup/3)
	// Go counts the ballast, which the kernel never sees.
	return resident + ballast
}

// cgroupMemoryLimit is the tightest limit on this process's cgroup and those above it.
func cgroupMemoryLimit() int64 {
	limit := throttlingLimit(os.DirFS("/"))
	if hard, err := memlimit.FromCgroup(); err == nil { // having no limit is among its errors
		limit = int64(min(uint64(limit), hard))
	}
	return limit
}

// throttlingLimit is the tightest memory.high, which the library leaves out. Past it the kernel all but stops a process.
func throttlingLimit(root fs.FS) int64 {
	limit := int64(unlimited)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		group, isV2 := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::/")
		for ; isV2; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", group, "memory.high"))
			if high, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				limit = min(limit, high)
			}
			if group == path.Dir(group) {
				break
			}
		}
	}
	return limit
}
