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
	usedBytes       int64      // known only under MaxBytes
	held            Guard      // the last guard found to hold; neighbours in a batch mostly share one
	ahead           *readAhead // nil on SQLite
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

const latestRowQuery = `
	SELECT revision, live, fields, (SELECT ifnull(length(body), 0) FROM log WHERE log.revision = latest.revision)
	FROM latest WHERE resource = ? AND key = ?`

func (r *latestRow) scan(from scanner) error {
	return from.Scan(&r.revision, &r.live, (*string)(&r.fields), &r.size)
}

func (tx *transaction) lookUp(key Key) (latestRow, error) {
	if tx.ahead != nil {
		return *tx.ahead.rows[key], nil
	}
	return tx.db.lookUp(key)
}

func (db session) lookUp(key Key) (row latestRow, err error) {
	if err = row.scan(db.row(latestRowQuery, key.Resource, key.path())); errors.Is(err, sql.ErrNoRows) {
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
		row, err = tx.lookUp(guard.Key)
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
	r := w.Record
	previous, err := tx.lookUp(r.Key)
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
	revision, err := tx.appendLog(nil,
		r.Resource, path, int64(w.Operation), previous.revision, tx.uptime, tx.garbage, labels, fields, w.encoding, r.Body)
	if err != nil {
		return 0, err
	}
	if tx.ahead != nil {
		*tx.ahead.rows[r.Key] = latestRow{revision, int64(len(r.Body)), w.Operation != Delete, r.Fields}
	}
	return revision, tx.db.send(setLatest, r.Resource, path, revision, w.Operation != Delete, tx.uptime, labels, fields)
}

const appendLog = `
	INSERT INTO log (revision, resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`

// appendLog takes the columns with a nil revision, which SQLite fills in by itself.
func (tx *transaction) appendLog(columns ...any) (revision int64, err error) {
	if tx.ahead != nil {
		tx.ahead.head, tx.ahead.hasWritten = tx.ahead.head+1, true
		columns[0] = tx.ahead.head
		return tx.ahead.head, tx.db.send(appendLog, columns...)
	}
	result, err := tx.db.exec(appendLog, columns...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}
