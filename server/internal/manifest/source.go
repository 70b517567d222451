package manifest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/coracle/coracle/server/internal/datadir"
)

// takeoverPrefix starts the name of a file by which an administrator says that this directory replaces another.
const takeoverPrefix = ".coracle-replaces-"

// source is the directory that an object came from. It is zero in objects from releases that did not record it.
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

func (a *Applier) sourceOf(file string) source {
	return source{Server: a.Server, Dir: strings.ToValidUTF8(a.Dir, "?"), Mount: a.dir.locations[path.Dir(file)].mount}
}

func (s source) isOnServer(server string) bool {
	return s.Server == server || s.Server == "" || server == ""
}

// isUnderMissingDisk reports whether a source is only the directory that shows at an earlier source's mount point
// while that disk is not mounted.
func (a *Applier) isUnderMissingDisk(now, earlier source) bool {
	return earlier.isOnServer(now.Server) && earlier.Dir == now.Dir && !a.dir.mounts.has(earlier.Mount) &&
		earlier.Mount.Point != now.Mount.Point && datadir.IsWithin(earlier.Mount.Point, now.Mount.Point)
}

// recordReplacements records each directory that names an object from one that it has replaced.
func (a *Applier) recordReplacements() {
	if len(a.replacements) > maxEntries {
		clear(a.replacements)
	}
	for _, t := range a.desired {
		if !a.dir.isStable(t.file) {
			continue
		}
		for depth, name := range parentDirs(t.file) {
			ids, now := t.applied.directories, a.dir.locations[name].id
			if depth < len(ids) && !ids[depth].is(now) {
				a.replacements[now] = true
			}
		}
	}
}

// reasonToKeepForSource says why the present files may not be the set that an object came from. Otherwise it returns "".
func (a *Applier) reasonToKeepForSource(p provenance) string {
	takeover := fmt.Sprintf("%s%.4x", takeoverPrefix, sha256.Sum256([]byte(p.source.text()+string(p.directoryAt(0)))))
	if a.dir.takeovers[takeover] {
		return ""
	}
	reason := a.describeSourceChange(p)
	if reason == "" {
		return ""
	}
	return fmt.Sprintf("%s; to remove what the files here do not name, create the file %q", reason, filepath.Join(a.Dir, takeover))
}

func (a *Applier) describeSourceChange(p provenance) string {
	was, here := p.source, a.sourceOf(p.file)
	isSameRoot := p.directoryAt(0).is(a.dir.locations["."].id)
	switch {
	case !was.isOnServer(here.Server):
		return fmt.Sprintf("it came from %q on the server %q", was.Dir, was.Server)
	case was.Dir != "" && was.Dir != here.Dir && !isSameRoot:
		return fmt.Sprintf("it came from the directory %q", was.Dir)
	case was.Dir == "" && here.Server != "" && !isSameRoot:
		return "it came from another directory, which may be another server's"
	}
	nearest := "."
	for _, name := range parentDirs(p.file) {
		if _, exists := a.dir.dirs[name]; exists {
			nearest = name
		}
	}
	if now := a.dir.locations[nearest]; was.Mount != (mount{}) && was.Mount != now.mount {
		switch {
		case !a.dir.mounts.has(was.Mount):
			return fmt.Sprintf("it came from a disk at %q, which is not mounted", was.Mount.Point)
		case datadir.IsWithin(now.mount.Point, was.Mount.Point) && (!now.isLinked || a.dir.dirs[nearest].hasNoManifests):
			return fmt.Sprintf("the disk at %q hides the directory that it came from", now.mount.Point)
		}
		return "" // a link that led to that disk has been changed
	}
	for depth, name := range parentDirs(p.file) {
		if _, exists := a.dir.dirs[name]; exists && !a.isSameOrReplacement(p, depth, name) {
			return fmt.Sprintf("%q is not the directory that it came from, and its disk may not be mounted", a.pathOf(name))
		}
	}
	return ""
}

// isSameOrReplacement reports whether a directory above an object's file is the one that was there, or a new version of it.
func (a *Applier) isSameOrReplacement(p provenance, depth int, name string) bool {
	was, now := p.directoryAt(depth), a.dir.locations[name]
	isRoot := depth == 0
	hasNoManifests := a.dir.dirs[name].hasNoManifests
	isReplacement := a.replacements[now.id]
	switch {
	case was.is(now.id):
		return true
	case p.source.Mount == mount{}:
		// The mount was not recorded, so this may be a bare mount point, where a stray copy of one file would look like a replacement.
		return isReplacement && (now.isLinked || now.isInGit) || !isRoot && !hasNoManifests && now.isInGit
	case !was.sharesDiskWith(now.id):
		hasParentsDisk := !isRoot && now.id.sharesDiskWith(a.dir.locations[path.Dir(name)].id) &&
			was.sharesDiskWith(p.directoryAt(depth-1))
		return isReplacement || hasParentsDisk && !hasNoManifests
	}
	return isReplacement || now.isLinked || now.isInGit || a.dir.files[p.file] != nil || !isRoot && !hasNoManifests
}
