package sqlstore

import (
	"context"
	"fmt"
)

// ConfirmAbsent is for a caller that will destroy something because a key was not found. A changed byte in the index can hide a key,
// which then has no row to verify. The error is ErrConflict if the key exists after all, and ErrUnsound until the index is rebuilt.
func (v Integrity) ConfirmAbsent(ctx context.Context, key Key) error {
	s := v.store
	if s = s.For(key.Resource); s.files == nil {
		return nil
	}
	return s.confirmAbsent(ctx, key)
}

// confirmAbsent verifies the two entries between which the search for a key ends. Any entry that misled the search is one of them.
func (s *Store) confirmAbsent(ctx context.Context, key Key) error {
	const entries = `
		SELECT resource, key, revision, live, labels, fields, checksum,
			(resource, key, live) IS (SELECT resource, key, operation <> 3 FROM log WHERE log.revision = latest.revision)
		FROM latest WHERE (resource, key) `
	verify := func(row scanner) error {
		var entry latestRow
		var resource, path string
		var agreesWithLog bool
		err := row.Scan(&resource, &path, &entry.revision, &entry.live,
			(*string)(&entry.labels), (*string)(&entry.fields), &entry.checksum, &agreesWithLog)
		found := keyAt(resource, path)
		switch {
		case err != nil || !agreesWithLog && (entry.checksum == noChecksum || !entry.isSound(found)):
			return fmt.Errorf("%w: %w", ErrUnsound, damage("the index of keys is being checked"))
		case found == key && entry.live:
			return ErrConflict
		}
		return nil
	}
	return s.readers.snapshot(ctx, func(db session) error {
		if err := db.each(verify, entries+`>= (?, ?) ORDER BY resource, key LIMIT 1`, key.Resource, key.path()); err != nil {
			return err
		}
		return db.each(verify, entries+`< (?, ?) ORDER BY resource DESC, key DESC LIMIT 1`, key.Resource, key.path())
	})
}
