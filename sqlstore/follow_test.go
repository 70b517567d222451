package sqlstore

import (
	"context"
	"errors"
	"maps"
	"testing"
)

var errUnreadable = errors.New("the body is unreadable")

// copyOfThings holds the bodies by name, and cannot take the body "bad".
type copyOfThings struct {
	*Follower
	bodies map[string]string
	loads  int
}

func (c *copyOfThings) put(record *Record) error {
	if string(record.Body) == "bad" {
		return errUnreadable
	}
	c.bodies[record.Name] = string(record.Body)
	return nil
}

func (c *copyOfThings) refresh(ctx context.Context) error {
	return c.Refresh(ctx, func(ctx context.Context) error {
		c.bodies, c.loads = map[string]string{}, c.loads+1
		return c.Load(ctx, c.put, func(*Record) {})
	}, func(change *Change) error { return c.put(&change.New) })
}

func TestAFollowerLoadsAgainOnlyWhenItCannotGoOn(t *testing.T) {
	ctx := t.Context()
	s, _ := open(t, onEither(t, Options{Path: tempPath(t)}))
	revision := must(s.Commit(ctx, put(thing("a"), 0, "first")))
	change := func(body string) { revision = must(s.Commit(ctx, put(thing("a"), revision, body))) }
	things := &copyOfThings{Follower: s.Follow("things", func() {})}
	expect := func(body string, loads int) {
		t.Helper()
		if check(t, things.refresh(ctx)); !maps.Equal(things.bodies, map[string]string{"a": body}) || things.loads != loads || things.IsBehind() {
			t.Fatalf("got %v after %d loads, want %q after %d", things.bodies, things.loads, body, loads)
		}
	}
	expect("first", 1)

	change("second")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_ = things.refresh(cancelled) // whether or not it gets to read
	expect("second", 1)

	change("compacted")
	check(t, s.transact(ctx, func(db session) error { return db.skipTo(revision) }))
	expect("compacted", 2)

	change("bad")
	wantError(t, things.refresh(ctx), errUnreadable)
	wantError(t, things.refresh(ctx), errUnreadable)
	change("mended")
	expect("mended", 4)
}
