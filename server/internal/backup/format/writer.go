package format

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/coracle/coracle/sqlstore"
)

// Progress is told how many of the records a stage has dealt with. It may be nil.
type Progress func(stage string, done, total int64)

func (p Progress) report(stage string, done, total int64) {
	if p != nil {
		p(stage, done, total)
	}
}

// writer is a sink that writes a backup.
type writer struct {
	header   Header
	written  int64
	progress Progress
	out      io.Writer
	scratch  []byte
}

// Export sends a position and its records to a sink, as [sqlstore.Store.Export] does.
type Export func(sqlstore.Sink) error

// Write writes a backup of source, and returns the header, completed with the source's position.
// After an error the output lacks its last block, so no reader takes it for a backup.
func Write(to io.Writer, header Header, source Export, progress Progress) (Header, error) {
	blocks := newBlockWriter(to)
	buffered := bufio.NewWriterSize(blocks, maxBlockBytes)
	compressor, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // fails only for an unknown level
	w := &writer{header: header, progress: progress, out: compressor}
	for _, step := range []func() error{func() error { return source(w) }, compressor.Close, buffered.Flush, blocks.Close} {
		if err := step(); err != nil {
			return Header{}, err
		}
	}
	return w.header, nil
}

func (w *writer) Begin(at sqlstore.Position, records int64) error {
	h := &w.header
	h.Version = version
	h.Revision, h.Reserved = at.Revision, at.Reserved
	h.Uptime = at.Uptime.Milliseconds()
	h.Records = records
	h.Seal = at.Seal
	h.Gaps = at.Gaps
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return w.write(nil, text)
}

func (w *writer) Add(r *sqlstore.Stored) error {
	w.written++
	w.progress.report("Saving", w.written, w.header.Records)
	return w.write([]int64{r.Revision, r.WrittenAt.Milliseconds(), r.Encoding},
		[]byte(r.Resource), []byte(r.Namespace), []byte(r.Name), []byte(r.Labels), []byte(r.Fields), r.Body)
}

func (w *writer) write(numbers []int64, fields ...[]byte) error {
	w.scratch = w.scratch[:0]
	for _, number := range numbers {
		w.scratch = binary.AppendUvarint(w.scratch, uint64(number))
	}
	for _, field := range fields {
		if len(field) > maxFieldBytes {
			return fmt.Errorf("%d bytes are more than a backup can hold in one field", len(field))
		}
		w.scratch = append(binary.AppendUvarint(w.scratch, uint64(len(field))), field...)
	}
	_, err := w.out.Write(w.scratch)
	return err
}
