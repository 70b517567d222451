package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// damage is a fault in the database that SQLite does not report as an error.
type damage string

func (d damage) Error() string { return "damaged: " + string(d) }

// IsDamage reports whether an error says that the database is damaged, or that its disk cannot read it.
func IsDamage(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		const primary = 0xff
		code := failure.Code()
		return code&primary == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB ||
			code == sqlite3.SQLITE_IOERR_READ || code == sqlite3.SQLITE_IOERR_CORRUPTFS
	}
	return errors.As(err, new(damage))
}

// Check reads the whole database and returns the first damage in it. The WAL cannot start over while it runs.
func (s *Store) Check(ctx context.Context) error {
	return s.readers.check(ctx, s.options.Encryption.Ciphers)
}

func (p *pool) check(ctx context.Context, ciphers []*Cipher) error {
	for _, step := range []func(session) error{session.checkPages, session.checkLog, session.checkTags} {
		err := p.snapshot(ctx, func(db session) error {
			defer db.takeTime()()
			return step(db)
		})
		if err != nil {
			return err
		}
	}
	for after, more := int64(0), true; more; {
		err := p.use(ctx, func(db session) (err error) {
			after, more, err = db.checkBodies(after, ciphers)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (db session) checkPages() error {
	if db.link != nil {
		return nil // those are for PostgreSQL's own tools
	}
	// A page in the cache would hide what has become of it on the disk.
	if _, err := db.exec(`PRAGMA shrink_memory`); err != nil {
		return err
	}
	var verdict string
	if err := db.row(`PRAGMA integrity_check(1)`).Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return damage(fmt.Sprintf("SQLite finds %q", strings.TrimPrefix(verdict, "*** in database main ***\n")))
}

// rule is a query for what breaks an invariant, and the words for that.
type rule struct{ complaint, query string }

func (db session) enforce(rules ...rule) error {
	for _, r := range rules {
		err := db.each(func(row scanner) error {
			var culprit string
			if err := row.Scan(&culprit); err != nil {
				return err
			}
			return damage(fmt.Sprintf("%s: %q", r.complaint, culprit))
		}, r.query+` LIMIT 1`)
		if err != nil {
			return err
		}
	}
	return nil
}

func (db session) checkLog() error {
	return db.enforce(
		rule{"the state table does not have one row", `SELECT count(*) FROM state HAVING count(*) <> 1`},
		rule{"the watermark is past the newest revision", `SELECT watermark FROM state WHERE watermark > ` + newestRevision},
		rule{"a revision is past the counter", `SELECT revision FROM log WHERE revision > ` + newestRevision},
		rule{"a revision is no create, update or delete", `
			SELECT revision FROM log WHERE operation NOT IN (1, 2, 3) OR (operation = 3) <> (body IS NULL)`},
		rule{"a revision has lost the version before it", `
			SELECT new.revision FROM state, log AS new LEFT JOIN log AS old ON old.revision = new.previous
			WHERE new.previous >= new.revision OR
				new.revision > watermark AND new.operation <> 1 AND (old.resource, old.key) IS DISTINCT FROM (new.resource, new.key)`},
		rule{"a revision is missing from the index of keys", `
			SELECT log.revision FROM log LEFT JOIN latest USING (resource, key) WHERE ifnull(latest.revision, 0) < log.revision`},
		rule{"the index of keys disagrees with the log", `
			SELECT latest.resource || ' ' || latest.key FROM latest LEFT JOIN log USING (revision)
			WHERE (latest.resource, latest.key, live, latest.labels, latest.fields) IS DISTINCT FROM
				(log.resource, log.key, operation <> 3, log.labels, log.fields)`},
	)
}

func (db session) checkTags() error {
	if hasTags, err := db.hasColumn("tags", "tag"); err != nil || !hasTags { // the first format has none
		return err
	}
	err := db.enforce(
		rule{"a tag belongs to no object", `
			SELECT tag FROM tags LEFT JOIN latest USING (resource, key) WHERE ifnull(instr(fields, ',' || tag || '='), 0) = 0`},
		rule{"two objects have the same exclusive tag", `
			SELECT tag FROM tags WHERE instr(tag, '` + exclusiveMark + `') = 1 GROUP BY tag HAVING count(*) > 1`},
	)
	if err != nil {
		return err
	}
	// Every row is an object's, so none is missing if there are enough.
	var missing int
	if err := db.row(`SELECT -count(*) FROM tags`).Scan(&missing); err != nil {
		return err
	}
	const page = `SELECT resource, key, fields FROM latest WHERE (resource, key) > (?, ?) ORDER BY resource, key LIMIT ?`
	var resource, path, fields string
	for rows := maxBatchWrites; rows == maxBatchWrites && err == nil; {
		rows = 0
		err = db.each(func(row scanner) error {
			err := row.Scan(&resource, &path, &fields)
			rows, missing = rows+1, missing+len(Attributes(fields).Tags())
			return err
		}, page, resource, path, int64(maxBatchWrites))
	}
	if err == nil && missing != 0 {
		return damage(fmt.Sprintf("the index of tags lacks %d of them", missing))
	}
	return err
}

func (db session) checkBodies(after int64, ciphers []*Cipher) (through int64, more bool, err error) {
	query, args := db.limited(reach{exportPageBytes / recordOverhead, exportPageBytes}, `length(body)`,
		`SELECT revision, resource, key, encoding, body FROM log WHERE revision > ? AND body IS NOT NULL ORDER BY revision`, after)
	seal, err := db.seal()
	if err != nil {
		return 0, false, err
	}
	size := 0
	err = db.each(func(row scanner) error {
		var r Stored
		var resource, path string
		if err := row.Scan(&r.Revision, &resource, &path, &r.Encoding, (*blob)(&r.Body)); err != nil {
			return err
		}
		r.Key, through, size = keyAt(resource, path), r.Revision, size+r.size()
		if err := r.checkBody(seal, ciphers); err != nil {
			return err
		}
		if more = size >= exportPageBytes; more {
			return errEnough
		}
		return nil
	}, query, args...)
	return through, more, err
}
