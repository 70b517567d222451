package sqlite

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
)

// SQLite replays a WAL up to the first frame that fails its checksum, and silently drops the rest.
// That is right for a commit that a power cut has torn. This file finds out whether the rest holds more than that:
// a commit that another transaction follows had been synced, so the bad frame before it is damaged, not torn.
// The format is at https://www.sqlite.org/fileformat2.html#walformat.
const (
	walHeaderBytes   = 32
	frameHeaderBytes = 24
	frameBytes       = frameHeaderBytes + pageSize
)

// walSum is the running checksum of a WAL.
type walSum [2]uint32

func storedWALSum(b []byte) walSum {
	return walSum{binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:])}
}

func (s walSum) add(order binary.ByteOrder, b []byte) walSum {
	for ; len(b) >= 8; b = b[8:] {
		s[0] += order.Uint32(b) + s[1]
		s[1] += order.Uint32(b[4:]) + s[0]
	}
	return s
}

type frame []byte

func (f frame) pageNumber() uint32 { return binary.BigEndian.Uint32(f) }
func (f frame) isCommit() bool     { return binary.BigEndian.Uint32(f[4:]) != 0 }
func (f frame) salt() uint64       { return binary.BigEndian.Uint64(f[8:]) }
func (f frame) sum() walSum        { return storedWALSum(f[16:]) }
func (f frame) page() []byte       { return f[frameHeaderBytes:] }

// follows reports whether the frame is sound, and was written after one with the given checksum.
func (f frame) follows(previous walSum, order binary.ByteOrder) bool {
	return f.pageNumber() != 0 && previous.add(order, f[:8]).add(order, f.page()) == f.sum()
}

// revision returns the newest revision if the frame holds the page of sqlite_sequence, and otherwise zero.
func (f frame) revision() (revision int64) {
	const tableLeaf, firstCellPointer = 0x0d, 8
	page := f.page()
	start := int(binary.BigEndian.Uint16(page[firstCellPointer:]))
	if page[0] != tableLeaf || binary.BigEndian.Uint16(page[3:]) != 1 || start > pageSize-8 {
		return 0
	}
	// The cell has its length, its rowid, a header that declares a text of three bytes and an integer, and the two values.
	cell := page[start:]
	end := 2 + int(cell[0])
	if !bytes.Equal(cell[2:4], []byte{3, 13 + 2*3}) || string(cell[5:8]) != "log" || end < 8 || end > min(16, len(cell)) {
		return 0
	}
	for _, b := range cell[8:end] {
		revision = revision<<8 | int64(b)
	}
	return revision
}

// droppedFrames are the sound frames after the first bad one that share a salt. The salt changes whenever the WAL starts over.
type droppedFrames struct {
	// hasSyncedCommit is set if another transaction follows a commit. That one cannot have begun before the commit was synced.
	hasSyncedCommit bool
	newest          int64
}

// newestDroppedRevision returns the newest revision in the part of a WAL that SQLite drops,
// if that part shows a commit that had been synced. It returns zero for a WAL that is whole, or whose last commit is torn.
func newestDroppedRevision(path string) (newest int64, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }() // it was only read
	dropped, err := scanWAL(bufio.NewReaderSize(file, 64<<10))
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, err
	}
	for _, frames := range dropped {
		if frames.hasSyncedCommit {
			newest = max(newest, frames.newest)
		}
	}
	return newest, nil
}

// scanWAL goes on until a read fails, as it does at the end.
func scanWAL(wal io.Reader) (bySalt map[uint64]droppedFrames, err error) {
	header := make([]byte, walHeaderBytes)
	if _, err := io.ReadFull(wal, header); err != nil {
		return nil, err
	}
	var order binary.ByteOrder = binary.NativeEndian // a WAL is written in the order of its machine
	sum, salt := storedWALSum(header[24:]), binary.BigEndian.Uint64(header[16:])
	hasHeader := walSum{}.add(order, header[:24]) == sum

	bySalt = map[uint64]droppedFrames{}
	current, previous := make(frame, frameBytes), make(frame, frameBytes)
	isReplayed := hasHeader // until the first bad frame
	previousEndsCommit := false
	for {
		if _, err := io.ReadFull(wal, current); err != nil {
			return bySalt, err
		}
		isSound := (!hasHeader || current.salt() == salt) && current.follows(sum, order)
		// The last frame of a commit is repeated to the end of its sector.
		isPadding := current.isCommit() && previous.isCommit() && current.pageNumber() == previous.pageNumber()
		isReplayed = isReplayed && isSound
		if isSound && !isReplayed {
			frames := bySalt[current.salt()]
			frames.hasSyncedCommit = frames.hasSyncedCommit || previousEndsCommit && !isPadding
			frames.newest = max(frames.newest, current.revision())
			bySalt[current.salt()] = frames
		}
		if !isPadding { // the padding of a commit that is replayed belongs to no dropped one
			previousEndsCommit = current.isCommit() && !isReplayed
		}
		sum = current.sum()
		current, previous = previous, current
	}
}
