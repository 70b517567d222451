package sqlstore

import (
	"context"
	"database/sql"
	"errors"
)

// transaction is one batch in the making.
type transaction struct {
	db              session
	uptime, garbage int64
	usedBytes       int64 // known only under MaxBytes
	held            Guard // the last guard found to hold; neighbours in a batch mostly share one
}

// latestRow is what the latest table says of a key. It is zero for an unknown key.
type latestRow struct {
	revision, size int64
	live           bool
	fields         Attributes
}

func (r latestRow) liveRevision() int64 {
	if r.live {
		return r.revision
	}
	return 0
}

func (db session) lookUp(key Key) (row latestRow, err error) {
	const query = `
		SELECT revision, live, fields, (SELECT ifnull(length(body), 0) FROM log WHERE log.revision = latest.revision)
		FROM latest WHERE resource = ? AND key = ?`
	err = db.row(query, key.Resource, key.path()).Scan(&row.revision, &row.live, (*string)(&row.fields), &row.size)
	if errors.Is(err, sql.ErrNoRows) {
		return latestRow{}, nil
	}
	return row, err
}

// checkGuard may have to ask the disk from a transaction in memory. The guard can then change before that commits,
// but whoever learns of the change reads the memory only after the commit, since it has just one connection.
func (s *Store) checkGuard(ctx context.Context, tx *transaction, guard Guard, unmet error) (err error) {
	if guard.Revision == 0 || guard == tx.held {
		return nil
	}
	var row latestRow
	if s.disk == nil {
		row, err = tx.db.lookUp(guard.Key)
	} else {
		err = s.disk.readers.use(ctx, func(db session) (err error) {
			row, err = db.lookUp(guard.Key)
			return err
		})
	}
	if err != nil {
		return err
	}
	if row.liveRevision() != guard.Revision {
		return unmet
	}
	tx.held = guard
	return nil
}

func (tx *transaction) apply(w *pendingWrite) (int64, error) {
	const appendLog = `
		INSERT INTO log (resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	const setLatest = `
		INSERT OR REPLACE INTO latest (resource, key, revision, live, uptime, labels, fields)
		VALUES (?, ?, ?, ?, ?, ?, ?)`

	r := w.Record
	previous, err := tx.db.lookUp(r.Key)
	if err != nil {
		return 0, err
	}
	if previous.liveRevision() != r.Revision {
		return 0, ErrConflict
	}
	if w.Operation == Delete {
		r = Record{Key: r.Key}
	}
	if w.retagged, err = tx.retag(r.Key, previous.fields, r.Fields); err != nil {
		return 0, err
	}
	if r.Key == tx.held.Key {
		tx.held = Guard{}
	}
	if previous.live {
		tx.garbage += max(previous.size, 1)
	}
	path, labels, fields := r.path(), string(r.Labels), string(r.Fields)
	result, err := tx.db.exec(appendLog,
		r.Resource, path, int64(w.Operation), previous.revision, tx.uptime, tx.garbage, labels, fields, w.encoding, r.Body)
	if err != nil {
		return 0, err
	}
	revision, err := result.LastInsertId()
	if err != nil {
		return 0, err
	}
	_, err = tx.db.exec(setLatest, r.Resource, path, revision, w.Operation != Delete, tx.uptime, labels, fields)
	return revision, err
}
