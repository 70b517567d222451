package sqlstore

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func watermark(t *testing.T, s *Store) int64 {
	t.Helper()
	oldest, _, err := s.Bounds(t.Context())
	check(t, err)
	return oldest
}

func sizeOf(path string) int64 { return must(os.Stat(path)).Size() }

func TestRewritingOneObjectUnderConstantReadsKeepsTheFilesBounded(t *testing.T) {
	const history, objectBytes, rewrites = 1 << 20, 100 << 10, 500
	path := tempPath(t)
	s, _ := open(t, Options{Path: path, HistoryBytes: history})
	body := strings.Repeat("x", objectBytes)
	revision := must(s.Commit(t.Context(), put(thing("hot"), 0, body)))

	reading, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for range readConnections {
		readers.Go(func() {
			for reading.Err() == nil {
				_, _ = s.Get(reading, thing("hot"))
			}
		})
	}
	var largest int64
	for range rewrites {
		revision = must(s.Commit(t.Context(), put(thing("hot"), revision, body)))
		largest = max(largest, sizeOf(path)+sizeOf(path+"-wal"))
	}
	stop()
	readers.Wait()
	if largest > rewrites*objectBytes*2/3 {
		t.Errorf("the files reached %d bytes", largest)
	}
	eventually(t, "history is within its limit", func() bool { return (revision-watermark(t, s))*objectBytes <= history })
	if kept := revision - watermark(t, s); kept*objectBytes < history/2 {
		t.Errorf("only %d versions were kept", kept)
	}
}

func TestTheFileShrinksAfterAMassDelete(t *testing.T) {
	path := tempPath(t)
	s, _ := open(t, Options{Path: path, HistoryAge: 10 * time.Millisecond})
	var revisions []int64
	for i := range 60 {
		revisions = append(revisions, must(s.Commit(t.Context(), put(thing(strconv.Itoa(i)), 0, strings.Repeat("x", 100<<10)))))
	}
	full := sizeOf(path)
	for i, revision := range revisions {
		must(s.Commit(t.Context(), drop(thing(strconv.Itoa(i)), revision)))
	}
	eventually(t, "the file has shrunk", func() bool { return sizeOf(path) < full/3 })
	eventually(t, "no deleted key is left", func() bool { return scalar(t, s.readers, "SELECT count(*) FROM latest") == "0" })
}

func TestCompactionWritesNothingUntilSomethingIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		age     time.Duration
		updates bool
	}{"old but never superseded": {time.Nanosecond, false}, "superseded but young": {time.Hour, true}} {
		s, _ := open(t, Options{Path: tempPath(t), HistoryAge: c.age, HistoryBytes: 1 << 20})
		revision := must(s.Commit(t.Context(), put(thing("a"), 0, "x")))
		if c.updates {
			must(s.Commit(t.Context(), put(thing("a"), revision, "y")))
		}
		before := scalar(t, s.writer, "SELECT total_changes()")
		check(t, s.compact(t.Context()))
		if after := scalar(t, s.writer, "SELECT total_changes()"); after != before {
			t.Errorf("%s: compaction wrote", name)
		}
	}
}
