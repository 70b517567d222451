package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// cgroup is a memory cgroup made for one run. Making one takes root, or a cgroup that has been delegated.
type cgroup struct {
	dir string
	// The names of its files, which differ between the two versions.
	limitFile, swapFile, killsFile string
	swapLimit                      int64
}

// parentCgroup returns the cgroup in which to make a new one, so that the limits on this process hold for it too.
func parentCgroup(limit int64) (cgroup, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if _, rest, isV1 := strings.Cut(string(memberships), ":memory:"); isV1 {
		own, _, _ := strings.Cut(rest, "\n")
		return cgroup{
			dir: "/sys/fs/cgroup/memory" + own, limitFile: "memory.limit_in_bytes", killsFile: "memory.oom_control",
			swapFile: "memory.memsw.limit_in_bytes", swapLimit: limit,
		}, err
	}
	// In version 2 a cgroup with processes hands no controller down, so the new one goes beside it.
	_, own, _ := strings.Cut(strings.TrimSpace(string(memberships)), "0::")
	dir := "/sys/fs/cgroup" + filepath.Dir(own)
	return cgroup{dir: dir, limitFile: "memory.max", killsFile: "memory.events", swapFile: "memory.swap.max"}, err
}

func newCgroup(limit int64) (cgroup, error) {
	g, err := parentCgroup(limit)
	if err != nil {
		return g, err
	}
	if g.dir, err = os.MkdirTemp(g.dir, "coracle-bench"); err != nil {
		return g, err
	}
	if err := g.set(g.limitFile, limit); err != nil {
		return g, errors.Join(err, os.Remove(g.dir))
	}
	// Swap would hide a shortage. A kernel that keeps no account of it has no such file.
	if err := g.set(g.swapFile, g.swapLimit); err != nil && !errors.Is(err, os.ErrNotExist) {
		return g, errors.Join(err, os.Remove(g.dir))
	}
	return g, nil
}

func (g cgroup) set(name string, value int64) error {
	file, err := os.OpenFile(filepath.Join(g.dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strconv.FormatInt(value, 10))
	return errors.Join(err, file.Close())
}

// confine has a program join the cgroup before it starts, so that all its memory is charged there.
func (g cgroup) confine(inner program) program {
	return func(dir, port string) []string {
		return append([]string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, g.dir}, inner(dir, port)...)
	}
}

// remove fails if the kernel has killed anything for want of memory.
func (g cgroup) remove() error {
	events, err := os.ReadFile(filepath.Join(g.dir, g.killsFile))
	if err == nil && numberAfter(events, "\noom_kill ") > 0 {
		err = errors.New("the kernel killed the server for want of memory")
	}
	return errors.Join(err, os.Remove(g.dir))
}

// measureConfined runs the usual load on a server that has a cgroup to itself.
func measureConfined(ours program, limit int64, rounds int) error {
	g, err := newCgroup(limit)
	if err != nil {
		return fmt.Errorf("making a cgroup: %w", err)
	}
	columns := []column{{name: fmt.Sprintf("coracle in %d MiB", limit>>20), program: g.confine(ours), suite: comparison()}}
	if err := errors.Join(measureAll(columns, rounds), g.remove()); err != nil {
		return err
	}
	return report(os.Stdout, columns)
}
