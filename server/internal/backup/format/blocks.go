package format

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
)

// The envelope is the same in every version of the format: the magic, then blocks, of which the last is empty.
// A block is its length, a checksum, its content and a checksum. Each checksum covers all the lengths and content so far.
// A length is trusted only after its checksum, so damage is never taken for an early end.
const (
	magic         = "coracle backup\n"
	maxBlockBytes = 64 << 10
)

// ErrTruncated is the error for a backup that ends early.
var ErrTruncated = errors.New("the backup is cut short")

var (
	errForeign = errors.New("not a Coracle backup")
	errDamaged = errors.New("the backup is damaged")
)

func extendChecksum(sum uint32, content []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), content)
}

type blockWriter struct {
	to    io.Writer
	sum   uint32
	block []byte
}

func newBlockWriter(to io.Writer) *blockWriter { return &blockWriter{to: to, block: []byte(magic)} }

func (w *blockWriter) Write(content []byte) (int, error) {
	for part := range slices.Chunk(content, maxBlockBytes) {
		if err := w.writeBlock(part); err != nil {
			return 0, err
		}
	}
	return len(content), nil
}

func (w *blockWriter) Close() error { return w.writeBlock(nil) }

func (w *blockWriter) writeBlock(content []byte) error {
	for _, part := range [][]byte{binary.BigEndian.AppendUint32(nil, uint32(len(content))), content} {
		w.sum = extendChecksum(w.sum, part)
		w.block = binary.BigEndian.AppendUint32(append(w.block, part...), w.sum)
	}
	_, err := w.to.Write(w.block)
	w.block = w.block[:0]
	return err
}

// blockReader passes on only what it has verified. It gives io.EOF only after the last block, if nothing follows that.
type blockReader struct {
	from           io.Reader
	sum            uint32
	buffer, unread []byte
	err            error
}

func newBlockReader(from io.Reader) (*blockReader, error) {
	start, err := io.ReadAll(io.LimitReader(from, int64(len(magic))))
	if err == nil && string(start) != magic[:len(start)] {
		err = errForeign
	}
	return &blockReader{from: from, buffer: make([]byte, maxBlockBytes+crc32.Size)}, err
}

func (r *blockReader) Read(into []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.readBlock()
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, r.err
}

func (r *blockReader) readBlock() ([]byte, error) {
	field, err := r.readPart(4)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(field)
	if length > maxBlockBytes {
		return nil, errDamaged
	}
	if content, err := r.readPart(int(length)); err != nil || length > 0 {
		return content, err
	}
	if _, err := io.ReadFull(r.from, r.buffer[:1]); err != nil {
		return nil, err
	}
	return nil, errDamaged
}

func (r *blockReader) readPart(length int) ([]byte, error) {
	_, err := io.ReadFull(r.from, r.buffer[:length+crc32.Size])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, ErrTruncated
	} else if err != nil {
		return nil, err
	}
	r.sum = extendChecksum(r.sum, r.buffer[:length])
	if r.sum != binary.BigEndian.Uint32(r.buffer[length:]) {
		return nil, errDamaged
	}
	return r.buffer[:length], nil
}
