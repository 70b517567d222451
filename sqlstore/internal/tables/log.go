package tables

import (
	"encoding/json"
	"fmt"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// Jobs that go through a whole table read it in pages of at most this size.
const (
	PageRows  = 256
	PageBytes = 256 << 10
)

// ChangesTags is SQL for whether the log row named new, which follows the row named old, is a delete or may change a shared tag.
const ChangesTags = `(new.operation = 3 OR
	new.fields IS DISTINCT FROM old.fields AND instr(new.fields || ifnull(old.fields, ''), ',` + record.SharedPrefix + `') > 0)`

// LogRow is a row of the log as it is stored.
type LogRow struct {
	record.Stored
	Operation record.Operation
	Checksum  record.Checksum
}

// Append adds a row to the log. previous is the revision of the key's row before it, or zero,
// and garbage is the running total of superseded bytes.
func Append(db backend.Conn, r *LogRow, previous, garbage int64) error {
	const statement = `
		INSERT INTO log (revision, resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body, checksum)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	return db.Queue(statement, r.Revision, r.Resource, r.Path(), int64(r.Operation), previous, r.WrittenAt.Milliseconds(), garbage,
		string(r.Labels), string(r.Fields), r.Encoding, r.Body, int64(r.Checksum))
}

// ChecksumColumn returns SQL for the log's checksum in any released format.
func ChecksumColumn(db backend.Conn) (string, error) {
	if found, err := db.HasColumn("log", "checksum"); !found {
		return "0", err
	}
	return "log.checksum", nil
}

// LogRowsAfter returns a page of the rows that meet a condition, which is SQL. It is empty after the last. WrittenAt is not read.
func LogRowsAfter(db backend.Conn, revision int64, condition string, conditionArgs ...any) (page []LogRow, err error) {
	checksumColumn, err := ChecksumColumn(db)
	if err != nil {
		return nil, err
	}
	query, args := db.LimitQuery(db.PageLimit(PageBytes, 0), `ifnull(length(body), 0)`, `
		SELECT revision, resource, key, operation, labels, fields, encoding, body, `+checksumColumn+` FROM log
		WHERE revision > ? AND `+condition+` ORDER BY revision`, append([]any{revision}, conditionArgs...)...)
	size := 0
	err = db.Each(func(row backend.Row) error {
		var r LogRow
		var resource, path string
		err := row.Scan(&r.Revision, &resource, &path, (*int)(&r.Operation),
			(*string)(&r.Labels), (*string)(&r.Fields), &r.Encoding, &r.Body, &r.Checksum)
		if err != nil {
			return record.Damage(fmt.Sprintf("the row after revision %d: %v", revision, err))
		}
		if r.Revision <= revision {
			return record.Damage("the log is out of order") // paging might never end
		}
		revision = r.Revision
		r.Key = record.KeyAt(resource, path)
		page = append(page, r)
		size += r.Size()
		if size >= PageBytes {
			return backend.StopRows
		}
		return nil
	}, query, args...)
	return page, err
}

// Verify returns the row's damage, or nil. It decrypts an encrypted body too, if its key is among the ciphers.
func (r *LogRow) Verify(seal record.Seal, ciphers []*record.Cipher) error {
	hasBody := r.Operation != record.Delete
	matches := r.Checksum == record.ChecksumOf(&r.Record, r.Operation)
	switch {
	case hasBody && r.Encoding != seal.EncodingOf(r.Resource):
		return record.Damage(fmt.Sprintf("revision %d has the unknown encoding %d", r.Revision, r.Encoding))
	case !matches && r.VerifyJSON() != nil:
		return r.VerifyJSON()
	}
	if cipher := seal.Among(ciphers); cipher != nil && hasBody {
		if err := cipher.Verify(&r.Stored); err != nil {
			return err
		}
	}
	if !matches && r.Checksum != record.NoChecksum {
		return record.Damage(fmt.Sprintf("%s at revision %d does not match its checksum", r.Describe(), r.Revision))
	}
	return nil
}

// VerifyJSON returns damage if the body is neither encrypted nor JSON.
func (r *LogRow) VerifyJSON() error {
	if r.Operation != record.Delete && r.Encoding == record.EncodingJSON && !json.Valid(r.Body) {
		return record.Damage(fmt.Sprintf("the body of %s at revision %d is not JSON", r.Describe(), r.Revision))
	}
	return nil
}

// SetChecksum stores the checksum of a row as it now is, in the log and in the index.
func SetChecksum(db backend.Conn, r *LogRow) error {
	const inIndex = `UPDATE latest SET checksum = ? WHERE resource = ? AND key = ? AND revision = ?`
	sum := int64(record.ChecksumOf(&r.Record, r.Operation))
	if err := db.Queue(`UPDATE log SET checksum = ? WHERE revision = ?`, sum, r.Revision); err != nil {
		return err
	}
	return db.Queue(inIndex, sum, r.Resource, r.Path(), r.Revision)
}
