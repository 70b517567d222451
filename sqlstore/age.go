package sqlstore

import (
	"context"
	"time"
)

// WrittenBy returns a page, without attributes or bodies, of the objects last written at or before an uptime.
func (v Clock) WrittenBy(ctx context.Context, resource string, uptime time.Duration, from string) (page Page, err error) {
	s := v.store
	const query = `SELECT key, revision FROM latest WHERE resource = ? AND key >= ? AND live AND uptime <= ? ORDER BY key LIMIT ?`
	err = s.For(resource).readers.use(ctx, func(db session) error {
		return db.each(func(row scanner) error {
			var path string
			var revision int64
			if err := row.Scan(&path, &revision); err != nil {
				return err
			}
			if len(page.Records) == maxBatchWrites {
				page.Next = path
				return errEnough
			}
			page.Records = append(page.Records, Record{Key: keyAt(resource, path), Revision: revision})
			return nil
		}, query, resource, from, uptime.Milliseconds(), int64(maxBatchWrites+1))
	})
	return page, err
}

// OldestWrite returns the uptime at which a resource's longest unchanged object was written,
// or the present uptime if it has no objects.
func (v Clock) OldestWrite(ctx context.Context, resource string) (time.Duration, error) {
	s := v.store
	const query = `SELECT ifnull(min(uptime), ?) FROM latest WHERE resource = ? AND live`
	var milliseconds int64
	err := s.For(resource).readers.use(ctx, func(db session) error {
		return db.row(query, s.Uptime().Milliseconds(), resource).Scan(&milliseconds)
	})
	return time.Duration(milliseconds) * time.Millisecond, err
}
