package sqlstore

import (
	"encoding/json"
	"fmt"
)

// logRow is a row of the log as it is stored, for the jobs that go through all of them.
type logRow struct {
	Stored
	isDelete bool
	checksum checksum
}

// checksumColumn is SQL for the log's checksum in any released format.
func (db session) checksumColumn() (string, error) {
	if found, err := db.hasColumn("log", "checksum"); !found {
		return "0", err
	}
	return "log.checksum", nil
}

// logRowsAfter returns a page of the rows that pass a test, which is SQL. It is empty after the last.
func (db session) logRowsAfter(revision int64, test string, testArgs ...any) (page []logRow, err error) {
	sum, err := db.checksumColumn()
	if err != nil {
		return nil, err
	}
	query, args := db.limited(db.reachFor(exportPageBytes), `ifnull(length(body), 0)`, `
		SELECT revision, resource, key, operation, labels, fields, encoding, body, `+sum+` FROM log
		WHERE revision > ? AND `+test+` ORDER BY revision`, append([]any{revision}, testArgs...)...)
	size := 0
	err = db.each(func(row scanner) error {
		var r logRow
		var resource, path string
		var operation int64
		err := row.Scan(&r.Revision, &resource, &path, &operation,
			(*string)(&r.Labels), (*string)(&r.Fields), &r.Encoding, &r.Body, &r.checksum)
		if err != nil {
			return damage(fmt.Sprintf("the row after revision %d: %v", revision, err))
		}
		if r.Revision <= revision {
			return damage("the log is out of order") // paging could go round for ever
		}
		r.Key, r.isDelete, revision = keyAt(resource, path), Operation(operation) == Delete, r.Revision
		page = append(page, r)
		size += r.size()
		if size >= exportPageBytes {
			return errEnough
		}
		return nil
	}, query, args...)
	return page, err
}

// verify decrypts a sealed body too, if its key is among the ciphers.
func (r *logRow) verify(seal Seal, ciphers []*Cipher) error {
	matches := r.checksum == checksumOf(&r.Record, !r.isDelete)
	switch {
	case !r.isDelete && r.Encoding != seal.encodingOf(r.Resource):
		return damage(fmt.Sprintf("revision %d has the unknown encoding %d", r.Revision, r.Encoding))
	case !matches && r.verifyJSON() != nil:
		return r.verifyJSON()
	}
	if cipher := seal.Among(ciphers); cipher != nil && !r.isDelete {
		if err := cipher.Verify(&r.Stored); err != nil {
			return err
		}
	}
	if !matches && r.checksum != noChecksum {
		return damage(fmt.Sprintf("%s at revision %d does not match its checksum", r.Describe(), r.Revision))
	}
	return nil
}

func (r *logRow) verifyJSON() error {
	if !r.isDelete && r.Encoding == encodingJSON && !json.Valid(r.Body) {
		return damage(fmt.Sprintf("the body of %s at revision %d is not JSON", r.Describe(), r.Revision))
	}
	return nil
}

// setChecksum stores the checksum of a row as it now is.
func (db session) setChecksum(r *logRow) error {
	sum := int64(checksumOf(&r.Record, !r.isDelete))
	if err := db.send(`UPDATE log SET checksum = ? WHERE revision = ?`, sum, r.Revision); err != nil {
		return err
	}
	return db.send(`UPDATE latest SET checksum = ? WHERE resource = ? AND key = ? AND revision = ?`, sum, r.Resource, r.path(), r.Revision)
}
