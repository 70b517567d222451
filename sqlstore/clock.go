package sqlstore

import (
	"context"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Uptime is how long the database has been open, summed over restarts. It never depends on the wall clock.
// A crash loses the time since the last commit. Stores that share a database agree on it to within a second.
func (s *Store) Uptime() time.Duration { return s.state.Clock.Uptime() }

// Clock is what the database has stored of the Uptime: how much of it is durable, and when each object was written.
type Clock struct{ store *Store }

// Clock returns the store's record of the uptime.
func (s *Store) Clock() Clock { return Clock{s} }

// Saved returns an uptime that is durable: after a crash the store starts from there or later. It reads nothing.
func (c Clock) Saved() time.Duration { return c.store.state.Clock.Saved() }

// Save makes the present uptime durable, as any commit does. It does not use the reserve of a full disk.
func (c Clock) Save(ctx context.Context) error { return c.store.state.Clock.Save(ctx, c.store.writer) }

// WrittenBy returns a page of the objects that were last written at or before an uptime. from is the Next of the page before.
// The records have only keys and revisions, and the pages are not of one revision.
func (c Clock) WrittenBy(ctx context.Context, resource string, uptime time.Duration, from string) (page Page, err error) {
	const query = `SELECT key, revision FROM latest WHERE resource = ? AND key >= ? AND live AND uptime <= ? ORDER BY key LIMIT ?`
	err = c.store.For(resource).readers.Use(ctx, func(db backend.Conn) error {
		return db.Each(func(row backend.Row) error {
			var path string
			var revision int64
			if err := row.Scan(&path, &revision); err != nil {
				return err
			}
			if len(page.Records) == tables.PageRows {
				page.Next = path
				return backend.StopRows
			}
			page.Records = append(page.Records, Record{Key: record.KeyAt(resource, path), Revision: revision})
			return nil
		}, query, resource, from, uptime.Milliseconds(), int64(tables.PageRows+1))
	})
	return page, err
}

// OldestWrite returns the uptime at which a resource's longest unchanged object was written,
// or the present uptime if it has no objects.
func (c Clock) OldestWrite(ctx context.Context, resource string) (oldest time.Duration, err error) {
	const query = `SELECT ifnull(min(uptime), ?) FROM latest WHERE resource = ? AND live`
	err = c.store.For(resource).readers.Use(ctx, func(db backend.Conn) error {
		return db.Row(query, c.store.Uptime().Milliseconds(), resource).Scan((*tables.Milliseconds)(&oldest))
	})
	return oldest, err
}
