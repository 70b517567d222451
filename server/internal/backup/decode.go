package backup

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// decoder reads a backup. After its first error, it reads only zeros.
type decoder struct {
	header Header
	blocks *blockReader
	in     *bufio.Reader
	err    error
}

// newDecoder reads as far as the header.
func newDecoder(from io.Reader) (*decoder, error) {
	blocks, err := newBlockReader(from)
	if err != nil {
		return nil, err
	}
	d := &decoder{blocks: blocks}
	content, err := gzip.NewReader(blocks)
	if d.fail(err); err != nil {
		return nil, d.err
	}
	d.in = bufio.NewReader(content)
	text, h := d.field(), &d.header
	// The version goes first, since a later one may give the rest another shape.
	var known struct{ Version int }
	if d.fail(json.Unmarshal(text, &known)); known.Version > formatVersion {
		return nil, fmt.Errorf("written by a newer release (format %d; this release reads up to %d): run the newer release", known.Version, formatVersion)
	}
	d.fail(json.Unmarshal(text, h))
	if h.Version < 1 || min(h.Revision, h.Reserved, h.Uptime, h.Records) < 0 || max(h.Revision, h.Reserved) > maxRevision {
		d.fail(errors.New("a number in its header is out of range"))
	}
	for name := range h.Keys {
		if !datadir.IsKeyName(name) {
			d.fail(fmt.Errorf("%q is no name for a key file", name))
		}
	}
	return d, d.err
}

// fail blames the envelope if that has failed, and otherwise the content.
func (d *decoder) fail(err error) {
	switch {
	case err == nil || d.err != nil:
	case d.blocks.err != nil && !errors.Is(d.blocks.err, io.EOF):
		d.err = d.blocks.err
	default:
		d.err = fmt.Errorf("%w: %s", errDamaged, err.Error())
	}
}

func (d *decoder) number(most int64) int64 {
	if d.err != nil {
		return 0
	}
	number, err := binary.ReadUvarint(d.in)
	if d.fail(err); number > uint64(most) {
		d.fail(fmt.Errorf("%d is out of range", number))
		return 0
	}
	return int64(number)
}

func (d *decoder) field() []byte {
	field := make([]byte, d.number(maxFieldBytes))
	_, err := io.ReadFull(d.in, field)
	d.fail(err)
	return field
}

// records ends without an error only if the whole backup is sound.
func (d *decoder) records(stage string, progress Progress) iter.Seq2[*sqlstore.Stored, error] {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for done := int64(0); done < d.header.Records && d.err == nil; done++ {
			r := new(sqlstore.Stored)
			r.Revision, r.WrittenAt, r.Encoding = d.number(d.header.Revision), time.Duration(d.number(maxRevision))*time.Millisecond, d.number(maxRevision)
			r.Resource, r.Namespace, r.Name = string(d.field()), string(d.field()), string(d.field())
			r.Labels, r.Fields, r.Body = sqlstore.Attributes(d.field()), sqlstore.Attributes(d.field()), d.field()
			if d.err == nil && !yield(r, nil) {
				return
			}
			progress(stage, done+1, d.header.Records)
		}
		if _, err := d.in.ReadByte(); err == nil {
			d.fail(errors.New("it has more records than it says"))
		} else if !errors.Is(err, io.EOF) {
			d.fail(err)
		}
		if d.err != nil {
			yield(nil, d.err)
		}
	}
}

// replay passes a backup on as the export that it was made from.
func replay(from io.Reader, sink sqlstore.Sink) error {
	d, err := newDecoder(from)
	if err != nil {
		return err
	}
	if err := sink.Begin(d.header.position(), d.header.Records); err != nil {
		return err
	}
	for record, err := range d.records("", silent) {
		if err == nil {
			err = sink.Add(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
