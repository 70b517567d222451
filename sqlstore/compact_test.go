package sqlstore_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

func watermark(t *testing.T, s *Store) int64 {
	t.Helper()
	oldest, _, err := s.Bounds(t.Context())
	Check(t, err)
	return oldest
}

func sizeOf(path string) int64 { return Must(os.Stat(path)).Size() }

func TestRewritingOneObjectUnderConstantReadsKeepsTheFilesBounded(t *testing.T) {
	const history, objectBytes, rewrites = 1 << 20, 100 << 10, 500
	path := TempPath(t)
	s, _ := Start(t, Options{Path: path, HistoryBytes: history})
	body := strings.Repeat("x", objectBytes)
	revision := Must(s.Commit(t.Context(), Put(Thing("hot"), 0, body)))

	reading, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for reading.Err() == nil {
				_, _ = s.Get(reading, Thing("hot"))
			}
		})
	}
	var largest int64
	for range rewrites {
		revision = Must(s.Commit(t.Context(), Put(Thing("hot"), revision, body)))
		largest = max(largest, sizeOf(path)+sizeOf(path+"-wal"))
	}
	stop()
	readers.Wait()
	if largest > rewrites*objectBytes*2/3 {
		t.Errorf("the files reached %d bytes", largest)
	}
	Eventually(t, "history is within its limit", func() bool { return (revision-watermark(t, s))*objectBytes <= history })
	if kept := revision - watermark(t, s); kept*objectBytes < history/2 {
		t.Errorf("only %d versions were kept", kept)
	}
}

func TestTheFileShrinksAfterAMassDelete(t *testing.T) {
	path := TempPath(t)
	s, _ := Start(t, Options{Path: path, HistoryAge: 10 * time.Millisecond})
	var revisions []int64
	for i := range 60 {
		revisions = append(revisions, Must(s.Commit(t.Context(), Put(Thing(strconv.Itoa(i)), 0, strings.Repeat("x", 100<<10)))))
	}
	full := sizeOf(path)
	for i, revision := range revisions {
		Must(s.Commit(t.Context(), Drop(Thing(strconv.Itoa(i)), revision)))
	}
	Eventually(t, "the file has shrunk", func() bool { return sizeOf(path) < full/3 })
	Eventually(t, "no deleted key is left", func() bool { return Scalar(t, Readers(s), "SELECT count(*) FROM latest") == "0" })
}

func TestCompactionWritesNothingUntilSomethingIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		age     time.Duration
		updates bool
	}{"old but never superseded": {time.Nanosecond, false}, "superseded but young": {time.Hour, true}} {
		s, _ := Start(t, Options{Path: TempPath(t), HistoryAge: c.age, HistoryBytes: 1 << 20})
		revision := Must(s.Commit(t.Context(), Put(Thing("a"), 0, "x")))
		if c.updates {
			Must(s.Commit(t.Context(), Put(Thing("a"), revision, "y")))
		}
		before := Scalar(t, Writer(s), "SELECT total_changes()")
		Check(t, Compact(t.Context(), s))
		if after := Scalar(t, Writer(s), "SELECT total_changes()"); after != before {
			t.Errorf("%s: compaction wrote", name)
		}
	}
}

func TestCompactionFollowsNoChangedLink(t *testing.T) {
	for _, script := range []string{
		`UPDATE log SET previous = 2 WHERE revision = 4`, // another object's only row
		`UPDATE log SET previous = 4 WHERE revision = 1`,
		`UPDATE log SET previous = 5 WHERE revision = 7`, // an older version of its own
		`UPDATE log SET previous = 0 WHERE revision = 7`,
		`UPDATE log SET operation = 3 WHERE revision = 2`,
		`UPDATE log SET operation = 2 WHERE revision = 7`,
	} {
		s, _ := Sample(t)
		ctx := t.Context()
		Spoil(t, s, script)
		if !IsDamage(integrity.Check(ctx, Readers(s), nil)) {
			t.Errorf("%s: a check finds nothing", script)
		}
		Check(t, DropHistoryBefore(ctx, s, s.Uptime()))
		if rows := Scalar(t, Writer(s), `SELECT group_concat(revision) FROM log`); rows != "2,4" {
			t.Errorf("%s: the rows %s are left", script, rows)
		}
		Check(t, InternalsOf(s).Monitor.CheckAndRepair(ctx))
		if page := Must(s.List(ctx, AllThings())); len(page.Records) != 2 || s.Check(ctx) != nil {
			t.Errorf("%s: listed %+v, and Check says %v", script, page, s.Check(ctx))
		}
	}
}

func TestAnExportIsOfOneRevisionWhateverHappensMeanwhile(t *testing.T) {
	s, _ := Start(t, Either(pgtest.ForTest(t), Options{HistoryAge: time.Nanosecond}))
	const count = 2*tables.PageRows + 1
	var revisions []int64
	for i := range count {
		revisions = append(revisions, Must(s.Commit(t.Context(), Put(Thing(fmt.Sprintf("%03d", i)), 0, `"before"`))))
	}
	Must(s.Commit(t.Context(), Drop(Thing("gone"), Must(s.Commit(t.Context(), Put(Thing("gone"), 0, `"before"`))))))
	sink := &Collector{Meanwhile: func() {
		for i, revision := range revisions {
			key := Thing(fmt.Sprintf("%03d", i))
			Must(s.Commit(t.Context(), []Write{Drop(key, revision), Put(key, revision, `"after"`), Drop(key, revision)}[i%3]))
			if i%3 == 2 {
				Must(s.Commit(t.Context(), Put(key, 0, `"after"`)))
			}
		}
		Must(s.Commit(t.Context(), Put(Thing("new"), 0, `"after"`)))
		Eventually(t, "the changes are old enough", func() bool {
			watermark, target, _ := CompactionTarget(t.Context(), s, s.Uptime()-time.Nanosecond)
			return watermark+target > 0
		})
		Check(t, Compact(t.Context(), s))
	}}
	Check(t, s.Export(t.Context(), sink))
	if len(sink.Records) != count || sink.At.Revision != count+2 {
		t.Fatalf("got %d records at revision %d", len(sink.Records), sink.At.Revision)
	}
	for i, r := range sink.Records {
		if r.Revision != revisions[i] || string(r.Body) != `"before"` {
			t.Fatalf("got %s at revision %d for %s", r.Body, r.Revision, r.Name)
		}
	}
	Eventually(t, "compaction goes on", func() bool { oldest, _, _ := s.Bounds(t.Context()); return oldest > sink.At.Revision })
}
