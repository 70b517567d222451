package manifest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// takeoverPrefix starts the name of a file by which an administrator says that this directory replaces another.
const takeoverPrefix = ".coracle-replaces-"

// source is the directory that an object came from. It is zero in the marks of releases that did not record it.
type source struct {
	// Server is set only on a datastore, where the same path on two machines is two directories.
	Server string `json:"server,omitempty"`
	Dir    string `json:"dir"`
	// Mount is that of the object's file, which may be a disk mounted below Dir.
	Mount mount `json:"mount,omitzero"`
}

// ServerName tells this machine from others. Boards often keep their default host name, so the machine ID is a part
// of it, as a hash since systemd asks that it be kept private.
func ServerName() string {
	host, _ := os.Hostname()
	id, _ := os.ReadFile("/etc/machine-id") // containers have none
	return fmt.Sprintf("%s/%.4x", host, sha256.Sum256(append([]byte(managerName), id...)))
}

func (k *Keeper) sourceOf(file string) source {
	return source{Server: k.Server, Dir: strings.ToValidUTF8(k.Dir, "?"), Mount: k.dir.locations[path.Dir(file)].mount}
}

func (s source) isOnServer(server string) bool {
	return s.Server == server || s.Server == "" || server == ""
}

// standsInFor reports whether a source is merely what lies under the mount point of an earlier one, whose disk is missing.
func (k *Keeper) standsInFor(now, earlier source) bool {
	return earlier.isOnServer(now.Server) && earlier.Dir == now.Dir && !k.dir.mounts.has(earlier.Mount) &&
		earlier.Mount.Point != now.Mount.Point && isWithin(earlier.Mount.Point, now.Mount.Point)
}

// noteSuccessors records each directory that names an object from one that it has replaced.
func (k *Keeper) noteSuccessors() {
	if len(k.successors) > maxEntries {
		clear(k.successors)
	}
	for _, t := range k.wanted {
		if !k.dir.isSettled(t.file) {
			continue
		}
		for depth, name := range above(t.file) {
			ids, now := t.applied.directories, k.dir.locations[name].id
			if depth < len(ids) && !ids[depth].is(now) {
				k.successors[now] = true
			}
		}
	}
}

// foreignSource says why the files that are here now may not be the set that an object came from, or else returns "".
func (k *Keeper) foreignSource(m mark) string {
	takeover := fmt.Sprintf("%s%.4x", takeoverPrefix, sha256.Sum256([]byte(m.source.text()+string(m.directoryAt(0)))))
	if k.dir.takeovers[takeover] {
		return ""
	}
	reason := k.compareSource(m)
	if reason == "" {
		return ""
	}
	return fmt.Sprintf("%s; to remove what the files here do not name, create the file %q", reason, filepath.Join(k.Dir, takeover))
}

func (k *Keeper) compareSource(m mark) string {
	was, here := m.source, k.sourceOf(m.file)
	isSameRoot := m.directoryAt(0).is(k.dir.locations["."].id)
	switch {
	case !was.isOnServer(here.Server):
		return fmt.Sprintf("it came from %q on the server %q", was.Dir, was.Server)
	case was.Dir != "" && was.Dir != here.Dir && !isSameRoot:
		return fmt.Sprintf("it came from the directory %q", was.Dir)
	case was.Dir == "" && here.Server != "" && !isSameRoot:
		return "it came from another directory, which may be another server's"
	}
	nearest := "."
	for _, name := range above(m.file) {
		if _, exists := k.dir.folders[name]; exists {
			nearest = name
		}
	}
	if now := k.dir.locations[nearest]; was.Mount != (mount{}) && was.Mount != now.mount {
		switch {
		case !k.dir.mounts.has(was.Mount):
			return fmt.Sprintf("it came from a disk at %q, which is not mounted", was.Mount.Point)
		case isWithin(now.mount.Point, was.Mount.Point) && (!now.isLinked || k.dir.folders[nearest].bare):
			return fmt.Sprintf("the disk at %q hides the directory that it came from", now.mount.Point)
		}
		return "" // a link that led to that disk has been changed
	}
	for depth, name := range above(m.file) {
		if _, exists := k.dir.folders[name]; exists && !k.continues(m, depth, name) {
			return fmt.Sprintf("%q is not the directory that it came from, and its disk may not be mounted", k.pathOf(name))
		}
	}
	return ""
}

// continues reports whether a directory above an object's file is the one that was there, or a new version of it.
func (k *Keeper) continues(m mark, depth int, name string) bool {
	was, now := m.directoryAt(depth), k.dir.locations[name]
	isRoot, isBare, isSuccessor := depth == 0, k.dir.folders[name].bare, k.successors[now.id]
	switch {
	case was.is(now.id):
		return true
	case m.source.Mount == mount{}:
		// Nothing says that this is no mount point, where a stray copy of one file would pass for a successor.
		return isSuccessor && (now.isLinked || now.isInGit) || !isRoot && !isBare && now.isInGit
	case !was.sharesDiskWith(now.id):
		hasParentsDisk := !isRoot && now.id.sharesDiskWith(k.dir.locations[path.Dir(name)].id) && was.sharesDiskWith(m.directoryAt(depth-1))
		return isSuccessor || hasParentsDisk && !isBare
	}
	return isSuccessor || now.isLinked || now.isInGit || k.dir.files[m.file] != nil || !isRoot && !isBare
}
