package backup

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// recorded was written by the first release of the format, with keys that were made for it. Never replace it.
const recorded = "testdata/format1.backup"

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
	done := must(Restore{DataDir: dir, File: recorded, Progress: silent}.Run(t.Context()))
	must(Check(t.Context(), dir, ""))
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{Path: filepath.Join(dir, "coracle.db")}))
	defer store.Close()
	got := must(store.Get(t.Context(), sqlstore.Key{Resource: "configmaps", Namespace: "default", Name: "sample"}))
	if !bytes.Contains(got.Body, []byte(`"greeting":"grüß dich"`)) || got.Labels.Get("app") != "web" || got.Revision != done.From.Revision {
		t.Errorf("got %s with the labels %s at revision %d", got.Body, got.Labels, got.Revision)
	}
}

func TestEveryCutAndEveryFlippedBitIsToldForWhatItIs(t *testing.T) {
	whole := must(os.ReadFile(recorded))
	expect := func(at int, content []byte, want error) {
		if _, err := verify(t.Context(), bytes.NewReader(content), keyfile.Keys{}, silent); !errors.Is(err, want) {
			t.Fatalf("at byte %d: got %v, want %v", at, err, want)
		}
	}
	for at := range whole {
		expect(at, whole[:at], errTruncated)
		flipped := bytes.Clone(whole)
		if flipped[at] ^= 1 << (at % 8); at < len(magic) {
			expect(at, flipped, errForeign)
		} else {
			expect(at, flipped, errDamaged)
		}
	}
	expect(len(whole), append(whole, 0), errDamaged)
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
		dir, file := t.TempDir(), must(os.Create(filepath.Join(t.TempDir(), "file")))
		blocks := newBlockWriter(file)
		content := gzip.NewWriter(blocks)
		must(io.WriteString(content, string(binary.AppendUvarint(nil, uint64(len(c.header))))+c.header+c.rest))
		check(t, errors.Join(content.Close(), blocks.Close(), file.Close()))
		_, err := Restore{DataDir: dir, File: file.Name(), Progress: silent}.Run(t.Context())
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
			if first < given+busyYear || first == second || first > maxRevision {
				t.Errorf("after %d at %v: got %d, then %d", given, stuck, first, second)
			}
		}
	}
	if got, err := revisionAfter(maxRevision-1, taken, taken); err == nil {
		t.Errorf("got %d at the end of the range", got)
	}
}

func TestWithoutAClockEachRestoreInPlacePassesTheLast(t *testing.T) {
	restore, last := Restore{DataDir: t.TempDir(), File: recorded, Force: true, Now: time.Unix(0, 0), Progress: silent}, int64(0)
	for range 8 {
		next := must(restore.Run(t.Context())).Revision
		if next <= last {
			t.Fatalf("got revision %d after %d", next, last)
		}
		last = next
	}
}
