package sqlstore

import (
	"context"
	"database/sql"
	"errors"
)

// transaction is one batch in the making.
type transaction struct {
	db              session
	head            int64 // a checksum covers the revision, so that is chosen before the insert
	hasWritten      bool
	uptime, garbage int64
	usedBytes       int64      // known only under MaxBytes
	held            Guard      // the last guard found to hold; neighbours in a batch mostly share one
	ahead           *readAhead // nil on SQLite
}

// latestRow is what the latest table says of a key. It is zero for an unknown key.
type latestRow struct {
	revision, size int64
	live           bool
	labels, fields Attributes
	checksum       checksum
}

func (r latestRow) isSound(key Key) bool {
	return r.checksum.matchesAttributes(&Record{Key: key, Revision: r.revision, Labels: r.labels, Fields: r.fields}, r.live)
}

func (r latestRow) liveRevision() int64 {
	if r.live {
		return r.revision
	}
	return 0
}

const latestRowQuery = `
	SELECT revision, live, labels, fields, checksum, (SELECT ifnull(length(body), 0) FROM log WHERE log.revision = latest.revision)
	FROM latest WHERE resource = ? AND key = ?`

func (r *latestRow) scan(from scanner) error {
	return from.Scan(&r.revision, &r.live, (*string)(&r.labels), (*string)(&r.fields), &r.checksum, &r.size)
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
	if !previous.isSound(r.Key) {
		if previous.fields, err = tx.tagsOfDamaged(w, previous); err != nil {
			return 0, err
		}
	}
	if previous.liveRevision() != r.Revision {
		return 0, ErrConflict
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
	if w.replacesDamaged {
		if err := tx.markReplaced(r.Key, previous.revision); err != nil {
			return 0, err
		}
	}
	path, labels, fields := r.path(), string(r.Labels), string(r.Fields)
	revision, isLive := tx.head+1, w.Operation != Delete
	sum := w.checksum.at(revision)
	err = tx.db.send(appendLog,
		revision, r.Resource, path, int64(w.Operation), previous.revision, tx.uptime, tx.garbage, labels, fields, w.encoding, r.Body, int64(sum))
	if err != nil {
		return 0, err
	}
	tx.head, tx.hasWritten = revision, true
	if tx.ahead != nil {
		*tx.ahead.rows[r.Key] = latestRow{revision, int64(len(r.Body)), isLive, r.Labels, r.Fields, sum}
	}
	return revision, tx.db.send(setLatest, r.Resource, path, revision, isLive, tx.uptime, labels, fields, int64(sum))
}

const appendLog = `
	INSERT INTO log (revision, resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body, checksum)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
