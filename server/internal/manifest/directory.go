package manifest

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/prometheus/procfs"
)

// rereadScans is how often files are read whatever their metadata says, since on FAT it can miss an edit.
const rereadScans = 30

// version tells one state of a file from another.
type version struct {
	sum        uint64
	err        string
	isTemplate bool
}

// file is a manifest as it was when it last held still, or a path that cannot be read.
type file struct {
	content
	// empty is what a power cut makes of a file that was being written, and opaque is one that may hold anything.
	empty, opaque bool
	// words has the hashes of all that could be a name in a flawed file or a template, in order.
	words []uint64

	accepted   bool
	version    version
	seen       version
	seenStamp  stamp
	isChanging bool
	isMissing  bool
}

// directory follows the files under a root.
type directory struct {
	root    string
	seed    maphash.Seed
	scans   int
	walked  int
	bytes   int
	files   map[string]*file
	folders map[string]folder
	// templates and takeovers are those of the last listing.
	templates map[string]string
	takeovers map[string]bool

	listMounts func() ([]*procfs.MountInfo, error)
	mounts     mountTable
	locations  map[string]location
	// isRelocating is set until two scans in a row agree on the folders, since a disk may have gone in the middle of one.
	isRelocating bool
}

func newDirectory(root string) *directory {
	return &directory{root: root, seed: maphash.MakeSeed(), files: map[string]*file{}, listMounts: procfs.GetMounts}
}

// isSettled reports whether what is known of a file and of its location belongs together.
func (d *directory) isSettled(name string) bool {
	f := d.files[name]
	return f != nil && !f.isMissing && !f.isChanging && !d.isRelocating
}

// scan takes on each change that two scans in a row have seen. It reports whether there was one,
// and whether anything at all has moved.
func (d *directory) scan() (changed, moved bool) {
	l := list(d.root)
	d.scans++
	d.walked, moved = l.walked, !maps.Equal(d.folders, l.folders)
	d.folders = l.folders
	if moved || d.scans%rereadScans == 0 {
		locations := d.locate()
		moved = moved || !maps.Equal(d.locations, locations)
		d.locations = locations
	}
	d.isRelocating = moved
	changed = !maps.Equal(d.templates, l.templates) || !maps.Equal(d.takeovers, l.takeovers)
	d.templates, d.takeovers = l.templates, l.takeovers
	for name, f := range d.files {
		if _, found := l.entries[name]; found {
			continue
		}
		if f.isMissing {
			delete(d.files, name)
			d.bytes, changed = d.bytes-f.bytes, true
		}
		f.isMissing, moved = true, true
	}
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		if d.files[name] == nil {
			d.files[name] = new(file)
		}
		f := d.files[name]
		changed = d.follow(name, f, l.entries[name]) || changed
		moved = moved || f.isChanging
	}
	return changed, moved || changed
}

func (d *directory) follow(name string, f *file, e entry) (changed bool) {
	f.isMissing = false
	looksSame := e.err == nil && e.stamp == f.seenStamp && e.isTemplate == f.version.isTemplate
	if f.accepted && !f.isChanging && looksSame && d.scans%rereadScans != 0 {
		return false
	}
	now, _ := d.read(name, e, io.Discard)
	heldStill := now == f.seen
	f.seen, f.seenStamp, f.isChanging = now, e.stamp, !f.accepted || now != f.version
	// A file that was refused for the size of all files together gets in once there is more room.
	mayFit := f.roomLacked != 0 && maxTotalBytes-d.bytes >= f.roomLacked
	if !heldStill || !f.isChanging && !mayFit {
		return false
	}
	data := bytes.NewBuffer(make([]byte, 0, min(e.stamp.size, maxFileBytes)))
	loaded, err := d.read(name, e, data)
	if f.isChanging = loaded != now; f.isChanging {
		return false
	}
	f.accepted, f.version = true, now
	d.load(name, f, data.Bytes(), err)
	return true
}

// read streams a file, so that looking at an unchanged one takes no memory.
func (d *directory) read(name string, e entry, to io.Writer) (version, error) {
	var sum maphash.Hash
	sum.SetSeed(d.seed)
	if e.err == nil {
		e.err = copyFile(io.MultiWriter(&sum, to), filepath.Join(d.root, name), e.stamp.size)
	}
	if e.err != nil {
		return version{err: e.err.Error(), isTemplate: e.isTemplate}, e.err
	}
	return version{sum: sum.Sum64(), isTemplate: e.isTemplate}, nil
}

func (d *directory) load(name string, f *file, data []byte, err error) {
	d.bytes -= f.bytes
	if f.version.isTemplate {
		f.content, f.words = content{}, nil
		d.noteWords(f, data)
		f.empty, f.opaque = false, false // a large chart must not stop all removals
		return
	}
	f.words, f.empty = nil, err == nil && len(bytes.TrimSpace(data)) == 0
	f.opaque = err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotAFile)
	if err != nil {
		f.content = content{flaw: &flaw{text: "it cannot be read: " + err.Error()}}
		return
	}
	if f.content = parse(name, data, maxTotalBytes-d.bytes); f.flaw != nil {
		d.noteWords(f, data)
	}
	d.bytes += f.bytes
}

func (d *directory) noteWords(f *file, data []byte) {
	const mostWords = 16_384
	text, _ := toText(data)
	words := map[uint64]bool{}
	for word := range bytes.FieldsFuncSeq(text, endsWord) {
		if words[maphash.Bytes(d.seed, word)] = true; len(words) > mostWords {
			f.opaque = true
			return
		}
	}
	f.words = slices.Sorted(maps.Keys(words))
}

func endsWord(r rune) bool {
	return r != '-' && r != '.' && (r < 'a' || r > 'z') && (r < '0' || r > '9')
}

// mayName reports whether a flawed file or a template may have a document with all the words of some text.
func (d *directory) mayName(f *file, text string) bool {
	if len(f.words) == 0 || f.opaque {
		return f.opaque
	}
	for word := range bytes.FieldsFuncSeq([]byte(text), endsWord) {
		if _, found := slices.BinarySearch(f.words, maphash.Bytes(d.seed, word)); !found {
			return false
		}
	}
	return true
}
