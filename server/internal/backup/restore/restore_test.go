package restore

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/sqlstore"
)

// recorded was written by the first release of the format, with keys that were made for it. Never replace it.
const recorded = "../testdata/format1.backup"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheRecordedBackupStillRestores(t *testing.T) {
	dir := t.TempDir()
	done := must(Run(t.Context(), Options{DataDir: dir, File: recorded}))
	must(backup.Check(t.Context(), dir, ""))
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{Path: filepath.Join(dir, "coracle.db")}))
	defer store.Close()
	got := must(store.Get(t.Context(), sqlstore.Key{Resource: "configmaps", Namespace: "default", Name: "sample"}))
	if !bytes.Contains(got.Body, []byte(`"greeting":"grüß dich"`)) || got.Labels.Get("app") != "web" || got.Revision != done.From.Revision {
		t.Errorf("got %s with the labels %s at revision %d", got.Body, got.Labels, got.Revision)
	}
}

// inEnvelope compresses content into one block, and adds the empty last one, as docs/backup.md describes.
func inEnvelope(t *testing.T, content string) []byte {
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	must(io.WriteString(compressor, content))
	check(t, compressor.Close())
	file := []byte("coracle backup\n")
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, block := range [][]byte{compressed.Bytes(), nil} {
		for _, part := range [][]byte{binary.BigEndian.AppendUint32(nil, uint32(len(block))), block} {
			must(sum.Write(part))
			file = sum.Sum(append(file, part...))
		}
	}
	return file
}

func TestBadContentInASoundEnvelopeChangesNothing(t *testing.T) {
	for _, c := range []struct{ header, rest, says string }{
		{`{"version":2,"keys":7}`, "", "newer release"},
		{`{"version":1,"keys":{"../ca.key":""}}`, "", "no name for a key"},
		{`{"version":1,"keys":{"coracle.db-wal":""}}`, "", "no name for a key"},
		{`{"version":1,"revision":9007199254740992}`, "", "out of range"},
		{`{"version":1,"records":1}`, "", "damaged"},
		{`{"version":1}`, "x", "more records"},
		{`{"version":1,"revision":1,"records":1}`, "\x01\x00\x00\xff\xff\xff\xff\x7f", "out of range"},
		{`{"version":1,"keys":{"ca.key":""}}`, "", "ca.crt is missing"},
	} {
		dir, file := t.TempDir(), filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(file, inEnvelope(t, string(binary.AppendUvarint(nil, uint64(len(c.header))))+c.header+c.rest), 0o600))
		_, err := Run(t.Context(), Options{DataDir: dir, File: file})
		if left := must(os.ReadDir(dir)); err == nil || !strings.Contains(err.Error(), c.says) || len(left) > 0 {
			t.Errorf("%s: got %v and the files %v, want %q", c.header, err, left, c.says)
		}
	}
}

func TestRestoresNeverShareRevisions(t *testing.T) {
	const busyYear = 365 * 24 * 3600 * 1000
	taken := time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	for _, given := range []int64{7, taken.UnixMicro() - 1, taken.AddDate(3, 0, 0).UnixMicro()} {
		for _, now := range []time.Time{taken.Add(time.Minute), taken.AddDate(5, 0, 0)} {
			first, second := must(revisionAfter(given, taken, now)), must(revisionAfter(given, taken, now.Add(time.Second)))
			if first < given+busyYear || second < first+1e6 {
				t.Errorf("after %d at %v: got %d, then %d", given, now, first, second)
			}
		}
		for _, stuck := range []time.Time{time.Unix(0, 0), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), taken.AddDate(500, 0, 0)} {
			first, second := must(revisionAfter(given, taken, stuck)), must(revisionAfter(given, taken, stuck))
			if first < given+busyYear || first == second || first > format.MaxRevision {
				t.Errorf("after %d at %v: got %d, then %d", given, stuck, first, second)
			}
		}
	}
	if got, err := revisionAfter(format.MaxRevision-1, taken, taken); err == nil {
		t.Errorf("got %d at the end of the range", got)
	}
}

func TestWithoutAClockEachRestoreInPlacePassesTheLast(t *testing.T) {
	options := Options{DataDir: t.TempDir(), File: recorded, Force: true, Now: time.Unix(0, 0)}
	var last int64
	for range 8 {
		next := must(Run(t.Context(), options)).Revision
		if next <= last {
			t.Fatalf("got revision %d after %d", next, last)
		}
		last = next
	}
}
