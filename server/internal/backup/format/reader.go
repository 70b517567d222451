package format

import (
	"bufio"
	"compress/gzip"
	"context"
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

// Records is a stream of stored records. An error is its last element.
type Records = iter.Seq2[*sqlstore.Stored, error]

// Reader reads a backup.
type Reader struct {
	Header Header
	blocks *blockReader
	in     *bufio.Reader
	// err is the first error. After it, number and field return zero values.
	err error
}

// NewReader reads as far as the header.
func NewReader(from io.Reader) (*Reader, error) {
	blocks, err := newBlockReader(from)
	if err != nil {
		return nil, err
	}
	r := &Reader{blocks: blocks}
	content, err := gzip.NewReader(blocks)
	if err != nil {
		r.fail(err)
		return nil, r.err
	}
	r.in = bufio.NewReader(content)
	text := r.field()
	h := &r.Header
	// The version goes first, since a later one may give the rest another shape.
	var known struct{ Version int }
	r.fail(json.Unmarshal(text, &known))
	if known.Version > version {
		return nil, fmt.Errorf("written by a newer release (format %d; this release reads up to %d): run the newer release",
			known.Version, version)
	}
	r.fail(json.Unmarshal(text, h))
	if h.Version < 1 || min(h.Revision, h.Reserved, h.Uptime, h.Records) < 0 || max(h.Revision, h.Reserved) > MaxRevision {
		r.fail(errors.New("a number in its header is out of range"))
	}
	for name := range h.Keys {
		if !datadir.IsKeyName(name) {
			r.fail(fmt.Errorf("%q is no name for a key file", name))
		}
	}
	return r, r.err
}

// fail records the first error. An error of the blocks is the cause of any error in the content, so it takes precedence.
func (r *Reader) fail(err error) {
	switch {
	case err == nil || r.err != nil:
	case r.blocks.err != nil && !errors.Is(r.blocks.err, io.EOF):
		r.err = r.blocks.err
	default:
		r.err = fmt.Errorf("%w: %s", errDamaged, err.Error())
	}
}

func (r *Reader) number(limit int64) int64 {
	if r.err != nil {
		return 0
	}
	number, err := binary.ReadUvarint(r.in)
	r.fail(err)
	if number > uint64(limit) {
		r.fail(fmt.Errorf("%d is out of range", number))
		return 0
	}
	return int64(number)
}

func (r *Reader) field() []byte {
	field := make([]byte, r.number(maxFieldBytes))
	_, err := io.ReadFull(r.in, field)
	r.fail(err)
	return field
}

func (r *Reader) record() *sqlstore.Stored {
	record := new(sqlstore.Stored)
	record.Revision = r.number(r.Header.Revision)
	record.WrittenAt = time.Duration(r.number(MaxRevision)) * time.Millisecond
	record.Encoding = r.number(MaxRevision)
	record.Resource = string(r.field())
	record.Namespace = string(r.field())
	record.Name = string(r.field())
	record.Labels = sqlstore.Attributes(r.field())
	record.Fields = sqlstore.Attributes(r.field())
	record.Body = r.field()
	return record
}

// Records streams the records, once. The stream ends without an error only if the whole file is intact.
func (r *Reader) Records() Records { return r.RecordsWithProgress("", nil) }

// RecordsWithProgress is Records that reports each record as a step of a stage.
func (r *Reader) RecordsWithProgress(stage string, progress Progress) Records {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for done := int64(0); done < r.Header.Records && r.err == nil; done++ {
			record := r.record()
			if r.err == nil && !yield(record, nil) {
				return
			}
			progress.report(stage, done+1, r.Header.Records)
		}
		if _, err := r.in.ReadByte(); err == nil {
			r.fail(errors.New("it has more records than it says"))
		} else if !errors.Is(err, io.EOF) {
			r.fail(err)
		}
		if r.err != nil {
			yield(nil, r.err)
		}
	}
}

// VerifiedRecords is Records that ends without an error only if the backup can be restored.
// With a cipher, it also checks that each encrypted body can be decrypted.
func (r *Reader) VerifiedRecords(cipher *sqlstore.Cipher, progress Progress) Records {
	return func(yield func(*sqlstore.Stored, error) bool) {
		for record, err := range r.RecordsWithProgress("Verifying", progress) {
			if err == nil && cipher != nil {
				err = cipher.Verify(record)
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
		if len(r.Header.Keys) == 0 {
			yield(nil, errors.New("it holds no keys: take backups with `coracle backup`"))
		}
	}
}

// Verify reads the rest of the backup, and fails unless it can be restored. It uses no key but the backup's own.
func (r *Reader) Verify(ctx context.Context) error {
	for _, err := range r.VerifiedRecords(r.Header.OwnCipher(), nil) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// Replay sends a backup to a sink, as the export that it was made from did.
func Replay(from io.Reader, sink sqlstore.Sink) error {
	r, err := NewReader(from)
	if err != nil {
		return err
	}
	if err := sink.Begin(r.Header.Position(), r.Header.Records); err != nil {
		return err
	}
	for record, err := range r.Records() {
		if err == nil {
			err = sink.Add(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
