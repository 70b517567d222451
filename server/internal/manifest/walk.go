package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxEntries    = 10_000
	maxFileBytes  = 8 << 20
	maxTotalBytes = 32 << 20
)

type inode struct{ device, number uint64 }

// fileStat is the metadata that an edit changes. Times are only compared for equality, since the clock may be anything.
type fileStat struct {
	inode
	size              int64
	modified, changed unix.Timespec
}

// dirInfo is a directory. One without any manifest below it may be a mount point without its disk.
type dirInfo struct {
	inode
	hasNoManifests bool
}

// entry is a manifest file, or a path that cannot be looked into.
type entry struct {
	fileStat fileStat
	err      error
	// isTemplate is set within a kustomization or a chart.
	isTemplate bool
}

// listing is one walk of the directory. Paths are relative to it, and it is ".".
type listing struct {
	root    string
	entries map[string]entry
	dirs    map[string]dirInfo
	visited map[inode]bool
	walked  int
	// templates has the advice for each outermost kustomization or chart.
	templates map[string]string
	// takeovers are the files in the root that start with takeoverPrefix.
	takeovers map[string]bool
}

var errNotAFile = errors.New("it is not a regular file")

func list(root string) *listing {
	l := &listing{root: root, entries: map[string]entry{}, dirs: map[string]dirInfo{}, visited: map[inode]bool{}}
	l.templates, l.takeovers = map[string]string{}, map[string]bool{}
	l.visit(".")
	if l.walked > maxEntries {
		l.entries = map[string]entry{".": {err: fmt.Errorf("it has more than the limit of %d files and directories", maxEntries)}}
	}
	return l
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// isIgnored also covers the ..data of a mounted ConfigMap, whose files are reached by the links beside it.
func isIgnored(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasPrefix(name, "~") ||
		strings.HasSuffix(name, "~") || name == "lost+found"
}

func (l *listing) visit(name string) {
	var stat unix.Stat_t
	err := unix.Stat(filepath.Join(l.root, name), &stat)
	id := inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // the type differs between systems
	switch kind := stat.Mode & unix.S_IFMT; {
	case err != nil:
	case kind == unix.S_IFDIR || name == ".":
		err = l.enter(name, id)
	case !isManifest(name):
	case kind != unix.S_IFREG:
		err = errNotAFile
	default:
		l.entries[name] = entry{fileStat: fileStat{id, stat.Size, stat.Mtim, stat.Ctim}, isTemplate: l.isTemplate(name)}
	}
	if err != nil {
		l.entries[name] = entry{err: withoutPath(err), isTemplate: l.isTemplate(name)}
	}
}

func (l *listing) isTemplate(name string) bool {
	return len(l.templates) > 0 && slices.ContainsFunc(parentDirs(name), func(dir string) bool { return l.templates[dir] != "" })
}

func (l *listing) enter(name string, id inode) error {
	if l.visited[id] { // by way of a link
		return nil
	}
	l.visited[id] = true
	dir, err := os.OpenFile(filepath.Join(l.root, name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	children, err := readDir(dir, maxEntries-l.walked)
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	l.walked += len(children)
	before := len(l.entries)
	if advice := templateAdvice(children); advice != "" && !l.isTemplate(name) {
		l.templates[name] = advice
	}
	for _, child := range children {
		if name == "." && strings.HasPrefix(child.Name(), takeoverPrefix) {
			l.takeovers[child.Name()] = true
		}
		if l.walked <= maxEntries && !isIgnored(child.Name()) && (isManifest(child.Name()) || !child.Type().IsRegular()) {
			l.visit(path.Join(name, child.Name()))
		}
	}
	l.dirs[name] = dirInfo{inode: id, hasNoManifests: len(l.entries) == before}
	return nil
}

// readDir returns a directory's children in order, and stops once it has more than limit.
func readDir(dir *os.File, limit int) (children []fs.DirEntry, err error) {
	for len(children) <= limit {
		more, err := dir.ReadDir(256)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, withoutPath(err)
		}
		children = append(children, more...)
	}
	slices.SortFunc(children, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return children, nil
}

// copyFile does not wait for a writer, should the file have just become a FIFO.
func copyFile(to io.Writer, name string, size int64) error {
	if size > maxFileBytes {
		return fmt.Errorf("it is larger than the limit of %d bytes", maxFileBytes)
	}
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return withoutPath(err)
	}
	_, err = io.CopyN(to, file, size)
	return errors.Join(withoutPath(err), file.Close())
}

func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}
