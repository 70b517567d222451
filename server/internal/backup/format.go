// Package backup saves, restores and checks data directories and datastores, with or without a running server.
//
// docs/backup.md describes the format. Every later release must read what this one writes.
package backup

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/sqlstore"
)

const (
	formatVersion = 1
	// maxFieldBytes is far above the largest object.
	maxFieldBytes = 32 << 20
	// maxRevision is the end of the whole numbers that JavaScript clients can hold.
	maxRevision = 1<<53 - 1
)

// Header is what a backup says of itself.
type Header struct {
	Version int `json:"version"`
	// TakenAt is the wall clock in microseconds since 1970. It may have been wrong.
	TakenAt  int64 `json:"takenAt"`
	Revision int64 `json:"revision"`
	Reserved int64 `json:"reserved"`
	// Uptime is in milliseconds.
	Uptime  int64             `json:"uptime"`
	Records int64             `json:"records"`
	Keys    credentials.Files `json:"keys,omitempty"`
	Seal    sqlstore.Seal     `json:"seal,omitzero"`
	// WrappedKey opens the Seal of a datastore that has a key file. Settings are those that its servers share.
	WrappedKey sqlstore.DataKey `json:"wrappedKey,omitzero"`
	Settings   json.RawMessage  `json:"settings,omitempty"`
	// Gaps are the revisions that a datastore has skipped since it was founded or restored.
	Gaps sqlstore.Gaps `json:"gaps,omitempty"`
	// Database is the UID of the namespace kube-system. Only the schedule writes it, to find its own backups quickly.
	Database types.UID `json:"database,omitempty"`
	// IsExtra marks a backup that the schedule took out of turn, because of a revocation.
	IsExtra bool `json:"extra,omitempty"`
	// HasNewCredentials is set if the CA and the token in Keys are new, because the cluster's own could not be read.
	// SealedCredentials may then have those as the datastore did, under the Seal's key.
	HasNewCredentials bool   `json:"newCredentials,omitempty"`
	SealedCredentials []byte `json:"sealedCredentials,omitempty"`
	// Incomplete names the resources of which damaged objects were left out.
	Incomplete []string `json:"incomplete,omitempty"`
}

func (h *Header) position() sqlstore.Position {
	return sqlstore.Position{
		Revision: h.Revision, Reserved: h.Reserved, Uptime: time.Duration(h.Uptime) * time.Millisecond, Seal: h.Seal, Gaps: h.Gaps,
	}
}

// Progress hears how many of the records a stage has dealt with.
type Progress func(stage string, done, total int64)

func silent(string, int64, int64) {}

// encoder is a sink that writes a backup.
type encoder struct {
	header   Header
	written  int64
	progress Progress
	out      io.Writer
	scratch  []byte
}

// export is a Store's Export, or one that does the same.
type export func(sqlstore.Sink) error

// encode completes the header with what source says. Unless it succeeds, what it wrote does not pass for a backup.
func encode(to io.Writer, header Header, source export, progress Progress) (Header, error) {
	blocks := newBlockWriter(to)
	buffered := bufio.NewWriterSize(blocks, maxBlockBytes)
	compressor, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // fails only for an unknown level
	e := &encoder{header: header, progress: progress, out: compressor}
	for _, step := range []func() error{func() error { return source(e) }, compressor.Close, buffered.Flush, blocks.Close} {
		if err := step(); err != nil {
			return Header{}, err
		}
	}
	return e.header, nil
}

func (e *encoder) Begin(at sqlstore.Position, records int64) error {
	h := &e.header
	h.Version, h.Revision, h.Reserved, h.Uptime, h.Records = formatVersion, at.Revision, at.Reserved, at.Uptime.Milliseconds(), records
	h.Seal, h.Gaps = at.Seal, at.Gaps
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return e.write(nil, text)
}

func (e *encoder) Add(r *sqlstore.Stored) error {
	e.written++
	e.progress("Saving", e.written, e.header.Records)
	return e.write([]int64{r.Revision, r.WrittenAt.Milliseconds(), r.Encoding},
		[]byte(r.Resource), []byte(r.Namespace), []byte(r.Name), []byte(r.Labels), []byte(r.Fields), r.Body)
}

func (e *encoder) write(numbers []int64, fields ...[]byte) error {
	e.scratch = e.scratch[:0]
	for _, number := range numbers {
		e.scratch = binary.AppendUvarint(e.scratch, uint64(number))
	}
	for _, field := range fields {
		if len(field) > maxFieldBytes {
			return fmt.Errorf("%d bytes are more than a backup can hold in one field", len(field))
		}
		e.scratch = append(binary.AppendUvarint(e.scratch, uint64(len(field))), field...)
	}
	_, err := e.out.Write(e.scratch)
	return err
}
