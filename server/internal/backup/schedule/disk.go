package schedule

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/coracle/coracle/server/internal/datadir"
)

// diskGuard keeps backups from landing in the folder that an unmounted disk leaves behind.
type diskGuard struct {
	dataDir *datadir.Dir // may be nil
	fstab   string
	last    datadir.BackupLocation
	isSaved bool // whether dataDir has last
}

func newDiskGuard(dataDir *datadir.Dir) *diskGuard {
	g := &diskGuard{dataDir: dataDir, fstab: "/etc/fstab"}
	if dataDir != nil {
		g.last = dataDir.BackupLocation()
		g.isSaved = true
	}
	return g
}

// prepare makes a backup directory if need be, unless its disk is not mounted.
func (g *diskGuard) prepare(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	// The directory itself may be yet to be made, but not its parent.
	existing, err := filepath.EvalSymlinks(dir)
	resolved := existing
	if errors.Is(err, fs.ErrNotExist) {
		existing, err = filepath.EvalSymlinks(filepath.Dir(dir))
		resolved = filepath.Join(existing, filepath.Base(dir))
	}
	if err != nil {
		return fmt.Errorf("its disk may not be mounted: %w", err)
	}
	found := datadir.BackupLocation{Dir: dir, MountPoint: mountPointOf(existing)}
	if err := g.check(found, resolved, existing); err != nil {
		return err
	}
	if existing != resolved {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		if err := datadir.Sync(existing); err != nil {
			return err
		}
	}
	if g.dataDir != nil && (found != g.last || !g.isSaved) {
		// A full card is no reason to go without a backup.
		g.isSaved = g.dataDir.SetBackupLocation(found) == nil
	}
	g.last = found
	return nil
}

// check fails if the disk seems not to be mounted. resolved is the directory with its links resolved,
// and existing is the same, or its parent if it is yet to be made.
func (g *diskGuard) check(found datadir.BackupLocation, resolved, existing string) error {
	isUnmounted := func(mountPoint string) bool {
		return datadir.IsWithin(resolved, mountPoint) && datadir.IsWithin(mountPoint, found.MountPoint) && mountPoint != found.MountPoint
	}
	for _, mountPoint := range mountPointsIn(g.fstab) {
		if isUnmounted(mountPoint) {
			return fmt.Errorf("its disk is not mounted: %s lists %s, and nothing is mounted there", g.fstab, mountPoint)
		}
	}
	if g.last.Dir == found.Dir {
		advice := "restart the server"
		if g.dataDir != nil {
			advice = "remove " + g.dataDir.Path(datadir.BackupDisk) + " and restart the server"
		}
		if isUnmounted(g.last.MountPoint) {
			return fmt.Errorf("its disk is not mounted: one was at %s. If it is to stay away, %s", g.last.MountPoint, advice)
		}
		others, _ := os.ReadDir(existing) // one that cannot be read counts as empty
		if existing != resolved && existing != found.MountPoint && len(others) == 0 {
			return fmt.Errorf("it has gone, and left %s empty, as an unmounted disk does. If it was deleted, make it again", existing)
		}
	}
	for _, forDisks := range []string{"/mnt", "/media", "/run/media"} {
		if isUnmounted(forDisks) {
			return fmt.Errorf("its disk is not mounted: it is under %s, but on the file system of %s", forDisks, found.MountPoint)
		}
	}
	return nil
}

// mountPointOf goes by devices. The kernel's list of mounts would also have the bind mounts that systemd gives a service.
func mountPointOf(path string) string {
	var own, parent syscall.Stat_t
	for path != "/" && syscall.Stat(path, &own) == nil && syscall.Stat(filepath.Dir(path), &parent) == nil && own.Dev == parent.Dev {
		path = filepath.Dir(path)
	}
	return path
}

// mountPointsIn leaves out bind mounts, which need not lead to another device.
func mountPointsIn(fstab string) (mountPoints []string) {
	content, _ := os.ReadFile(fstab) // many systems have none
	for line := range bytes.Lines(content) {
		fields := strings.Fields(string(line))
		if len(fields) < 3 || strings.HasPrefix(fields[0], "#") || len(fields) > 3 && strings.Contains(fields[3], "bind") {
			continue
		}
		path, err := strconv.Unquote(`"` + fields[1] + `"`) // a space is written as \040
		if err != nil {
			continue
		}
		path, err = filepath.EvalSymlinks(path)
		if err == nil && filepath.IsAbs(path) {
			mountPoints = append(mountPoints, path)
		}
	}
	return mountPoints
}
