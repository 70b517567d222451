package sqlstore

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"
)

type signalOnLog chan struct{}

func (s signalOnLog) Write(line []byte) (int, error) {
	select {
	case s <- struct{}{}:
	default:
	}
	return len(line), nil
}

func TestOneFailedCompactionDoesNotStopTheNext(t *testing.T) {
	failed := make(signalOnLog, 1)
	s, _ := open(t, Options{Path: tempPath(t), HistoryAge: 10 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(failed, nil))})
	execute := func(statement string) {
		check(t, s.writer.use(t.Context(), func(db session) error { err := db.exec(statement); return err }))
	}
	execute(`CREATE TEMP TRIGGER broken BEFORE DELETE ON log BEGIN SELECT raise(ABORT, 'broken'); END`)
	revision := must(s.Commit(t.Context(), put(thing("a"), must(s.Commit(t.Context(), put(thing("a"), 0, "1"))), "2")))
	<-failed
	equal(t, "watermark after the failure", watermark(t, s), 0)
	execute(`DROP TRIGGER broken`)
	eventually(t, "history is compacted", func() bool { return watermark(t, s) == revision })
}

func TestRevisionsInMemoryAreReservedBeforeTheyAreGivenOut(t *testing.T) {
	resource := thing("").Resource
	s, _ := open(t, Options{Path: tempPath(t), InMemory: []string{resource}})
	nearEnd := must(strconv.ParseInt(scalar(t, s.readers, "SELECT reserved FROM state"), 10, 64)) - 2
	check(t, s.memory.writer.transact(t.Context(), func(db session) error { return db.skipTo(nearEnd) }))
	_, _, err := s.memory.Bounds(t.Context())
	check(t, err)
	for i := range 5 {
		revision := must(s.Commit(t.Context(), put(thing(strconv.Itoa(i)), 0, "x")))
		equal(t, "the disk vouches for it", scalar(t, s.readers, "SELECT reserved >= "+strconv.FormatInt(revision, 10)+" FROM state"), "1")
	}
	equal(t, "rows on the disk", scalar(t, s.readers, "SELECT count(*) FROM log"), "0")
}

func TestTagsFollowTheirRecords(t *testing.T) {
	s, _ := open(t, onEither(t, Options{}))
	address, owner := ExclusiveTag("ip/::1"), SharedTag("owner/a, b=c")
	tagged := func(name string, revision int64, tags ...Tag) Write {
		fields := map[string]string{"plain": "#!"}
		for _, tag := range tags {
			fields[string(tag)] = ""
		}
		w := put(thing(name), revision, "x")
		w.Record.Fields = NewAttributes(fields)
		return w
	}
	holders := func(q TagQuery) string {
		var names []string
		check(t, s.Tags().EachPage(t.Context(), q, func(page []Tagged) error {
			for _, one := range page {
				names = append(names, one.Name)
			}
			return nil
		}))
		return strings.Join(names, " ")
	}
	a := must(s.Commit(t.Context(), tagged("a", 0, address, owner)))
	_, err := s.Commit(t.Context(), tagged("b", 0, address, owner))
	wantError(t, err, ErrTaken)
	equal(t, "owned after the refusal", holders(TagQuery{Tag: owner}), "a")

	a = must(s.Commit(t.Context(), tagged("a", a, owner)))
	must(s.Commit(t.Context(), tagged("b", 0, address, SharedTag("owner/a"))))
	equal(t, "by prefix", holders(TagQuery{Tag: SharedTag("owner/"), AsPrefix: true}), "b a")
	equal(t, "by a name that is a prefix", holders(TagQuery{Tag: SharedTag("owner/a")}), "b")
	must(s.Commit(t.Context(), drop(thing("a"), a)))
	equal(t, "owned after the delete", holders(TagQuery{Tag: owner}), "")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
