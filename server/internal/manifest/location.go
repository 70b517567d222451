package manifest

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/coracle/coracle/server/internal/datadir"
)

// mount names a mounted file system by what stays the same across boots. Paths are escaped as the kernel lists them.
// It is zero on a system that does not list its mounts.
type mount struct {
	Point string `json:"at"`
	Type  string `json:"type"`
	// Root is the directory of the file system that appears at Point. It is "/" unless this is a bind mount.
	Root string `json:"root"`
}

// location says where a directory really is.
type location struct {
	mount mount
	id    directoryID
	// isLinked and isInGit mark a directory that is replaced as a matter of routine.
	isLinked, isInGit bool
}

// directoryID is an inode number, followed by "@" and the ID of the disk if that is known.
type directoryID string

func (id directoryID) inode() string {
	number, _, _ := strings.Cut(string(id), "@")
	return number
}

func (id directoryID) sharesDiskWith(other directoryID) bool {
	_, disk, _ := strings.Cut(string(id), "@")
	_, otherDisk, _ := strings.Cut(string(other), "@")
	return disk == otherDisk || disk == "" || otherDisk == ""
}

func (id directoryID) is(other directoryID) bool {
	return id.inode() == other.inode() && id.sharesDiskWith(other)
}

// mountTable has the mounts in the order in which they were made.
type mountTable []*procfs.MountInfo

func mountOf(entry *procfs.MountInfo) mount { return mount{entry.MountPoint, entry.FSType, entry.Root} }

func (t mountTable) has(m mount) bool {
	return slices.ContainsFunc(t, func(entry *procfs.MountInfo) bool { return mountOf(entry) == m })
}

// find returns the mount that holds a path without links.
func (t mountTable) find(name string) mount {
	name = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(name)
	var found *procfs.MountInfo
	for _, entry := range t {
		if datadir.IsWithin(name, entry.MountPoint) && (found == nil || len(entry.MountPoint) >= len(found.MountPoint)) {
			found = entry
		}
	}
	if found == nil {
		return mount{}
	}
	// systemd's sandbox binds directories onto themselves, and they must count as the same mounts as outside it.
	for _, outer := range t {
		rest := strings.TrimPrefix(found.MountPoint, outer.MountPoint)
		isSameDisk := outer.MajorMinorVer == found.MajorMinorVer
		if isSameDisk && datadir.IsWithin(found.MountPoint, outer.MountPoint) && path.Join(outer.Root, rest) == found.Root {
			found = outer
		}
	}
	return mountOf(found)
}

// locate finds out where each directory is.
func (d *directory) locate() map[string]location {
	d.mounts, _ = d.listMounts() // without them, no directory is taken to be on the same mount as before
	locations := make(map[string]location, len(d.dirs))
	for name, f := range d.dirs {
		given := filepath.Join(d.root, name)
		resolved, _ := filepath.EvalSymlinks(given) // if it has just gone, the next scan says so
		resolved = cmp.Or(resolved, given)
		l := location{mount: d.mounts.find(resolved), id: directoryID(strconv.FormatUint(f.number, 10)), isLinked: resolved != given}
		if disk := diskID(resolved); disk != "" {
			l.id += directoryID("@" + disk)
		}
		l.isInGit = isInWorkTree(resolved, l.mount.Point)
		locations[name] = l
	}
	return locations
}

func isInWorkTree(dir, mountPoint string) bool {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		}
		if dir == mountPoint || dir == filepath.Dir(dir) {
			return false
		}
	}
}
