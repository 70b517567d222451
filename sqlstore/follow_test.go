package sqlstore_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestAFollowerStaysBehindUntilItHasReadOrSkippedEachChange(t *testing.T) {
	ctx := t.Context()
	s, _ := Start(t, Either(pgtest.ForTest(t), Options{Path: TempPath(t)}))
	revision := Must(s.Commit(ctx, Put(Thing("a"), 0, `"before"`)))
	var notices atomic.Int64
	follower := s.Follow("things", func() { notices.Add(1) })
	follower.SkipTo(revision)
	change := func(body string) { revision = Must(s.Commit(ctx, Put(Thing("a"), revision, fmt.Sprintf("%q", body)))) }
	read := func(ctx context.Context) (bodies string, err error) {
		err = follower.Read(ctx, func(changes []Change) {
			Equal(t, "behind while the changes are applied", follower.IsBehind(), true)
			for _, c := range changes {
				bodies += string(c.New.Body)
			}
		})
		return bodies, err
	}

	Must(s.Commit(ctx, Put(Key{Resource: "others", Name: "a"}, 0, `"other"`)))
	Equal(t, "behind after a change to another resource", follower.IsBehind(), false)

	change("first")
	Equal(t, "behind once the write is acknowledged", follower.IsBehind(), true)
	Equal(t, "told once the write is acknowledged", notices.Load() > 0, true)
	change("second")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err := read(cancelled)
	WantError(t, err, context.Canceled)
	Equal(t, "the changes after a read that failed", Must(read(ctx)), `"first""second"`)
	Equal(t, "behind after reading", follower.IsBehind(), false)

	change("compacted")
	Check(t, DropHistoryBefore(ctx, s, s.Uptime()))
	_, err = read(ctx)
	WantError(t, err, ErrCompacted)
	listedAt := Must(s.List(ctx, AllThings())).Revision
	change("after the list")
	follower.SkipTo(listedAt)
	Equal(t, "the changes after the list", Must(read(ctx)), `"after the list"`)

	follower.Close()
	change("unseen")
	Equal(t, "behind after Close", follower.IsBehind(), false)
}
