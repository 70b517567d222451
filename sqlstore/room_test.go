package sqlstore_test

import (
	"log/slog"
	"strconv"
	"testing"
	"time"

	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/tables"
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
	s, _ := Start(t, Options{Path: TempPath(t), HistoryAge: 10 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(failed, nil))})
	execute := func(statement string) {
		Check(t, Writer(s).Use(t.Context(), func(db backend.Conn) error { return db.Exec(statement) }))
	}
	execute(`CREATE TEMP TRIGGER broken BEFORE DELETE ON log BEGIN SELECT raise(ABORT, 'broken'); END`)
	revision := Must(s.Commit(t.Context(), Put(Thing("a"), Must(s.Commit(t.Context(), Put(Thing("a"), 0, "1"))), "2")))
	<-failed
	Equal(t, "watermark after the failure", watermark(t, s), 0)
	execute(`DROP TRIGGER broken`)
	Eventually(t, "history is compacted", func() bool { return watermark(t, s) == revision })
}

func TestRevisionsInMemoryAreReservedBeforeTheyAreGivenOut(t *testing.T) {
	resource := Thing("").Resource
	s, _ := Start(t, Options{Path: TempPath(t), InMemory: []string{resource}})
	nearEnd := Must(strconv.ParseInt(Scalar(t, Readers(s), "SELECT reserved FROM state"), 10, 64)) - 2
	Check(t, Writer(s.For(resource)).Transact(t.Context(), func(db backend.Conn) error { return tables.SkipTo(db, nearEnd) }))
	_, _, err := s.For(resource).Bounds(t.Context())
	Check(t, err)
	for i := range 5 {
		revision := Must(s.Commit(t.Context(), Put(Thing(strconv.Itoa(i)), 0, "x")))
		Equal(t, "it is reserved", Scalar(t, Readers(s), "SELECT reserved >= "+strconv.FormatInt(revision, 10)+" FROM state"), "1")
	}
	Equal(t, "rows on the disk", Scalar(t, Readers(s), "SELECT count(*) FROM log"), "0")
}
