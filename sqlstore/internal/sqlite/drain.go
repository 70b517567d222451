package sqlite

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A full disk can hold a WAL whose new pages do not fit into the database file. SQLite can then neither empty the WAL nor add
// to it, so not even a delete gets through. Earlier releases could get there by themselves.
//
// A drain is a checkpoint that needs no room: it gives the WAL's blocks back as it copies them. That spoils the WAL for SQLite,
// so meanwhile it has another name, which says how far the copy has come. After a power cut, the next start goes on from there.
const (
	drainSuffix = "-wal.draining-"
	// drainProgress follows it: the checksum of the database's first page, and the number of pages that are durable.
	drainProgress = "%x-%d"
)

const (
	blockBytes    = 4096
	pagesPerBlock = blockBytes / pageSize
	// drainMargin allows for the blocks that the file system needs to keep track of the holes.
	drainMargin = 4 * blockBytes
)

type drain struct {
	database, wal *os.File
	walPath       string
	walBytes      int64           // up to the end of the last commit
	frames        map[int64]int64 // the offset of each page's newest frame
	pages, done   int64           // the size of the database, and how much of it is in its file
	checksum      uint32
}

func openDrain(path, walPath string) (d *drain, err error) {
	d = &drain{walPath: walPath, frames: map[int64]int64{}}
	if d.database, err = os.OpenFile(path, os.O_RDWR, 0); err != nil {
		return nil, err
	}
	if d.wal, err = os.OpenFile(walPath, os.O_RDWR, 0); err != nil {
		return nil, errors.Join(err, d.database.Close())
	}
	return d, nil
}

func (d *drain) close() error { return errors.Join(d.database.Close(), d.wal.Close()) }

// drainIfStuck runs while no connection is open. It changes nothing unless a drain is both needed and possible.
func drainIfStuck(path string, reserveBytes int64) (err error) {
	free, total, err := diskSpace(path)
	if err != nil || total == 0 || free+reserveBytes >= fileSize(path+"-wal") {
		return nil // a file system that does not tell has no reserve either
	}
	d, err := openDrain(path, path+"-wal")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := d.readCommits(); err != nil || !d.isStuck(free+reserveBytes) || !d.canFinish(free) {
		return err
	}
	if err := d.begin(); err != nil {
		return err
	}
	return d.finish()
}

// resumeDrain finishes a drain that was cut short. It leaves alone one of another database, as after a restore.
func resumeDrain(path string) error {
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		var checksum uint32
		var done int64
		progress, isDrain := strings.CutPrefix(entry.Name(), filepath.Base(path)+drainSuffix)
		if _, err := fmt.Sscanf(progress, drainProgress, &checksum, &done); !isDrain || err != nil {
			continue
		}
		d, err := openDrain(path, path+drainSuffix+progress)
		if err != nil {
			return err
		}
		if err := errors.Join(d.resume(checksum, done), d.close()); err != nil {
			return err
		}
	}
	return nil
}

func (d *drain) resume(checksum uint32, done int64) error {
	d.done = done
	if err := d.readFirstPage(); err != nil || d.checksum != checksum {
		return err
	}
	if err := d.readRemainingFrames(); err != nil {
		return err
	}
	return d.finish()
}

// eachFrame ends when visit returns false.
func (d *drain) eachFrame(visit func(f frame, offset int64) bool) error {
	f := make(frame, frameBytes)
	for offset := int64(walHeaderBytes); ; offset += frameBytes {
		if _, err := d.wal.ReadAt(f, offset); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || !visit(f, offset) {
			return err
		}
	}
}

// readCommits finds the frames that SQLite would replay.
func (d *drain) readCommits() error {
	header := make([]byte, walHeaderBytes)
	if _, err := d.wal.ReadAt(header, 0); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	sum, salt := storedWALSum(header[24:]), binary.BigEndian.Uint64(header[16:])
	isSound := walSum{}.add(binary.NativeEndian, header[:24]) == sum
	uncommitted := map[int64]int64{}
	d.done = fileSize(d.database.Name()) / blockBytes * pagesPerBlock
	return d.eachFrame(func(f frame, offset int64) bool {
		if !isSound || f.salt() != salt || !f.follows(sum, binary.NativeEndian) {
			return false
		}
		sum = f.sum()
		uncommitted[int64(f.pageNumber())] = offset
		if f.isCommit() {
			maps.Copy(d.frames, uncommitted)
			clear(uncommitted)
			d.pages = int64(binary.BigEndian.Uint32(f[4:]))
			d.walBytes = offset + frameBytes
		}
		return true
	})
}

// readRemainingFrames needs no checksums: begin has cut off all that was not committed, and no hole touches a frame that is needed.
func (d *drain) readRemainingFrames() error {
	return d.eachFrame(func(f frame, offset int64) bool {
		d.frames[int64(f.pageNumber())] = offset
		d.walBytes = offset + frameBytes
		return true
	})
}

func (d *drain) readFirstPage() error {
	page := make([]byte, pageSize)
	_, err := d.database.ReadAt(page, 0)
	d.checksum = crc32.ChecksumIEEE(page)
	d.pages = int64(binary.BigEndian.Uint32(page[pageCountOffset:]))
	return err
}

// isStuck reports whether the pages that the WAL adds to the database need more room than there is.
func (d *drain) isStuck(room int64) bool {
	missing := d.pages*pageSize - fileSize(d.database.Name())
	return missing > 0 && missing+drainMargin > room
}

type extent struct{ offset, length int64 }

// unneededBlocks returns each run of whole blocks in the WAL that no page past done needs.
func (d *drain) unneededBlocks(done int64) (runs []extent, bytes int64) {
	needed := []int64{d.walBytes}
	for page, offset := range d.frames {
		if page > done && page <= d.pages {
			needed = append(needed, offset)
		}
	}
	slices.Sort(needed)
	var start int64
	for _, offset := range needed {
		if length := offset/blockBytes*blockBytes - start; length > 0 {
			runs = append(runs, extent{start, length})
			bytes += length
		}
		start = (offset + frameBytes + blockBytes - 1) / blockBytes * blockBytes
	}
	return runs, bytes
}

// canFinish simulates the drain, since one that stalls would leave a database that cannot even be read.
func (d *drain) canFinish(free int64) bool {
	room := free + fileSize(d.walPath) - d.walBytes - drainMargin
	for done := d.done; done < d.pages; {
		_, freed := d.unneededBlocks(done)
		next := d.done + (room+freed)/blockBytes*pagesPerBlock
		if next <= done {
			return false
		}
		done = next
	}
	return punchHole(d.wal, fileSize(d.walPath)+blockBytes, blockBytes) == nil // past the end, this only tests for support
}

// begin copies the pages that the file has room for already. Until its last step, SQLite can still use both files.
func (d *drain) begin() error {
	for page := range d.frames {
		if page <= d.done {
			if err := d.copyPage(page); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(d.database.Sync(), d.readFirstPage(), d.wal.Truncate(d.walBytes), d.wal.Sync()); err != nil {
		return err
	}
	return d.saveProgress()
}

func (d *drain) finish() error {
	for d.done < d.pages {
		if err := d.advance(); err != nil {
			return fmt.Errorf("part of it is still in %s; keep that file, and start again: %w", d.walPath, err)
		}
	}
	if err := errors.Join(d.wal.Truncate(0), d.wal.Sync()); err != nil {
		return err
	}
	return d.renameWAL(d.database.Name() + "-wal") // the database has recorded the identity of this file
}

// advance frees the blocks that have been copied, and copies as many more as then fit.
func (d *drain) advance() error {
	runs, _ := d.unneededBlocks(d.done)
	for _, run := range runs {
		if err := punchHole(d.wal, run.offset, run.length); err != nil {
			return err
		}
	}
	err := d.wal.Sync() // a journal hands blocks out again only once their release is committed
	copied := d.done
	for err == nil && copied < d.pages {
		if err = d.copyPage(copied + 1); err == nil {
			copied++
		}
	}
	if errors.Is(err, syscall.ENOSPC) && copied >= d.done+pagesPerBlock {
		copied, err = copied/pagesPerBlock*pagesPerBlock, nil // so that no later write can tear a block that is done
	}
	if err = cmp.Or(err, d.database.Sync()); err != nil {
		return err
	}
	d.done = copied
	return d.saveProgress()
}

func (d *drain) copyPage(page int64) error {
	content := make([]byte, pageSize)
	offset, isInWAL := d.frames[page]
	if !isInWAL && page*pageSize <= fileSize(d.database.Name()) {
		return nil
	}
	if isInWAL { // any other is a free page that was never written
		if _, err := d.wal.ReadAt(content, offset+frameHeaderBytes); err != nil {
			return err
		}
	}
	_, err := d.database.WriteAt(content, (page-1)*pageSize)
	return err
}

func (d *drain) saveProgress() error {
	return d.renameWAL(d.database.Name() + drainSuffix + fmt.Sprintf(drainProgress, d.checksum, d.done))
}

func (d *drain) renameWAL(to string) error {
	if err := os.Rename(d.walPath, to); err != nil {
		return err
	}
	d.walPath = to
	return syncPath(filepath.Dir(to))
}
