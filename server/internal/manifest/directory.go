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

// file is a manifest as of the last two scans that agreed on it, or a path that cannot be read.
type file struct {
	content
	// empty is set for a file with only white space, which a power cut can make of one that was being written.
	empty bool
	// mayHoldAnything is set if the file cannot be read, or has too many words to index.
	mayHoldAnything bool
	// words has the hashes of everything that could be a name in a broken file or a template, sorted.
	words []uint64

	isLoaded   bool
	version    version // that was loaded
	seen       version // by the last scan
	seenStat   fileStat
	isChanging bool
	isMissing  bool
}

// directory follows the files under a root.
type directory struct {
	root   string
	seed   maphash.Seed
	scans  int
	walked int
	bytes  int
	files  map[string]*file
	dirs   map[string]dirInfo
	// templates and takeovers are those of the last listing.
	templates map[string]string
	takeovers map[string]bool

	listMounts func() ([]*procfs.MountInfo, error)
	mounts     mountTable
	locations  map[string]location
	// isRelocating is set until two scans in a row agree on the directories, since a disk may have gone in the middle of one.
	isRelocating bool
}

func newDirectory(root string) *directory {
	return &directory{root: root, seed: maphash.MakeSeed(), files: map[string]*file{}, listMounts: procfs.GetMounts}
}

// isStable reports whether what is known of a file and of its location belongs together.
func (d *directory) isStable(name string) bool {
	f := d.files[name]
	return f != nil && !f.isMissing && !f.isChanging && !d.isRelocating
}

// scan loads each change that two scans in a row have seen. changed reports whether there was one.
// active is also set by a change that only this scan has seen.
func (d *directory) scan() (changed, active bool) {
	l := list(d.root)
	d.scans++
	d.walked = l.walked
	active = !maps.Equal(d.dirs, l.dirs)
	d.dirs = l.dirs
	if active || d.scans%rereadScans == 0 {
		locations := d.locate()
		active = active || !maps.Equal(d.locations, locations)
		d.locations = locations
	}
	d.isRelocating = active
	changed = !maps.Equal(d.templates, l.templates) || !maps.Equal(d.takeovers, l.takeovers)
	d.templates, d.takeovers = l.templates, l.takeovers
	for name, f := range d.files {
		if _, found := l.entries[name]; found {
			continue
		}
		if f.isMissing {
			delete(d.files, name)
			d.bytes -= f.bytes
			changed = true
		}
		f.isMissing = true
		active = true
	}
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		if d.files[name] == nil {
			d.files[name] = new(file)
		}
		f := d.files[name]
		changed = d.scanFile(name, f, l.entries[name]) || changed
		active = active || f.isChanging
	}
	return changed, active || changed
}

func (d *directory) scanFile(name string, f *file, e entry) (changed bool) {
	f.isMissing = false
	looksSame := e.err == nil && e.fileStat == f.seenStat && e.isTemplate == f.version.isTemplate
	if f.isLoaded && !f.isChanging && looksSame && d.scans%rereadScans != 0 {
		return false
	}
	now, _ := d.read(name, e, io.Discard)
	isUnchanged := now == f.seen
	f.seen, f.seenStat = now, e.fileStat
	f.isChanging = !f.isLoaded || now != f.version
	// A file that was refused for the size of all files together gets in once there is more room.
	mayFit := f.minRoomNeeded != 0 && maxTotalBytes-d.bytes >= f.minRoomNeeded
	if !isUnchanged || !f.isChanging && !mayFit {
		return false
	}
	data := bytes.NewBuffer(make([]byte, 0, min(e.fileStat.size, maxFileBytes)))
	loaded, err := d.read(name, e, data)
	f.isChanging = loaded != now
	if f.isChanging {
		return false
	}
	f.isLoaded = true
	f.version = now
	d.load(name, f, data.Bytes(), err)
	return true
}

// read streams a file, so that looking at an unchanged one takes no memory.
func (d *directory) read(name string, e entry, to io.Writer) (version, error) {
	var sum maphash.Hash
	sum.SetSeed(d.seed)
	if e.err == nil {
		e.err = copyFile(io.MultiWriter(&sum, to), filepath.Join(d.root, name), e.fileStat.size)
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
		d.indexWords(f, data)
		f.empty, f.mayHoldAnything = false, false // a large chart must not stop all removals
		return
	}
	f.words = nil
	f.empty = err == nil && len(bytes.TrimSpace(data)) == 0
	f.mayHoldAnything = err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotAFile)
	if err != nil {
		f.content = content{fileError: &fileError{text: "it cannot be read: " + err.Error()}}
		return
	}
	f.content = parse(name, data, maxTotalBytes-d.bytes)
	if f.fileError != nil {
		d.indexWords(f, data)
	}
	d.bytes += f.bytes
}

func (d *directory) indexWords(f *file, data []byte) {
	const maxWords = 16_384
	text, _ := toText(data)
	words := map[uint64]bool{}
	for word := range bytes.FieldsFuncSeq(text, endsWord) {
		words[maphash.Bytes(d.seed, word)] = true
		if len(words) > maxWords {
			f.mayHoldAnything = true
			return
		}
	}
	f.words = slices.Sorted(maps.Keys(words))
}

func endsWord(r rune) bool {
	return r != '-' && r != '.' && (r < 'a' || r > 'z') && (r < '0' || r > '9')
}

// mayName reports whether a broken file or a template may have a document with all the words of some text.
func (d *directory) mayName(f *file, text string) bool {
	if len(f.words) == 0 || f.mayHoldAnything {
		return f.mayHoldAnything
	}
	for word := range bytes.FieldsFuncSeq([]byte(text), endsWord) {
		if _, found := slices.BinarySearch(f.words, maphash.Bytes(d.seed, word)); !found {
			return false
		}
	}
	return true
}
