package sqlstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// damage is a fault in the database that SQLite does not report as an error.
type damage string

func (d damage) Error() string { return "damaged: " + string(d) }

// contradiction is damage that leaves the tables at odds with each other, so that a query can give a wrong answer without an error.
type contradiction struct{ damage }

func (c contradiction) Unwrap() error { return c.damage }

// IsDamage reports whether an error says that the database is damaged, or that its disk cannot read it.
func IsDamage(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		const primary = 0xff
		code := failure.Code()
		return code&primary == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB ||
			code == sqlite3.SQLITE_IOERR_READ || code == sqlite3.SQLITE_IOERR_CORRUPTFS
	}
	return errors.As(err, new(damage)) || errors.As(err, new(*DamagedError))
}

// Check reads the whole database and returns the first damage in it. The WAL cannot start over while it runs.
func (s *Store) Check(ctx context.Context) error {
	if err := s.files.check(); err != nil {
		return err
	}
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	err := s.readers.check(ctx, s.options.Encryption.Ciphers)
	if IsDamage(err) {
		s.wakeSelfCheck()
	}
	return err
}

func (p *pool) check(ctx context.Context, ciphers []*Cipher) error {
	if err := p.checkPages(ctx); err != nil {
		return err
	}
	if err := p.checkTables(ctx, nil); err != nil {
		return err
	}
	return p.checkRows(ctx, ciphers, func(_ *logRow, damage error) error { return damage })
}

func (p *pool) checkPages(ctx context.Context) error {
	if p.db == nil {
		return nil // those are for PostgreSQL's own tools
	}
	return p.use(ctx, func(db session) error {
		// A page in the cache would hide what has become of it on the disk.
		if err := db.exec(`PRAGMA shrink_memory`); err != nil {
			return err
		}
		var verdict string
		if err := db.conn.GetContext(ctx, &verdict, `PRAGMA integrity_check(1)`); err != nil || verdict == "ok" {
			return err
		}
		return damage(fmt.Sprintf("SQLite finds %q", strings.TrimPrefix(verdict, "*** in database main ***\n")))
	})
}

// checkRows shows visit each row of the log, with its damage or nil.
func (p *pool) checkRows(ctx context.Context, ciphers []*Cipher, visit func(r *logRow, damage error) error) error {
	for after := int64(0); ; {
		var page []logRow
		var seal Seal
		err := p.snapshot(ctx, func(db session) (err error) {
			if seal, err = db.seal(); err == nil {
				page, err = db.logRowsAfter(after, `TRUE`)
			}
			return err
		})
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			if r := &page[i]; r.checksum != replacedChecksum {
				if err := visit(r, r.verify(seal, ciphers)); err != nil {
					return err
				}
			}
		}
		after = page[len(page)-1].Revision
	}
}

// checkTables verifies the links between the rows. It passes over the given revisions, which are known to be damaged.
func (p *pool) checkTables(ctx context.Context, damaged []int64) error {
	for _, step := range []func(session) error{
		func(db session) error { return db.checkLog(ctx, damaged) },
		func(db session) error { return db.checkIndex(ctx, damaged) },
		func(db session) error { return db.checkTags(ctx) },
	} {
		err := p.snapshot(ctx, func(db session) error {
			defer db.takeTime()()
			return step(db)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// rule is a query for what breaks an invariant, and the words for that.
type rule struct{ complaint, query string }

// amongDamaged is SQL for the revisions that a rule passes over.
const amongDamaged = `(SELECT value FROM ` + eachNumber + ` AS damaged)`

func asJSON(revisions []int64) string {
	text, _ := json.Marshal(append([]int64{}, revisions...)) // numbers cannot fail
	return string(text)
}

func (db session) enforce(ctx context.Context, damaged []int64, rules ...rule) error {
	for _, r := range rules {
		var culprits []string
		var err error
		if query := r.query + ` LIMIT 1`; db.link == nil { // a rule can take long, and must not hold up a stop
			err = db.conn.SelectContext(ctx, &culprits, query, asJSON(damaged))
		} else {
			err = db.each(func(row scanner) error {
				culprits = make([]string, 1)
				return row.Scan(&culprits[0])
			}, query, asJSON(damaged))
		}
		if err != nil {
			return err
		} else if len(culprits) > 0 {
			return contradiction{damage(fmt.Sprintf("%s: %q", r.complaint, culprits[0]))}
		}
	}
	return nil
}

// brokenLinks finds the revisions whose link leads to no earlier version of their key.
const brokenLinks = `
	SELECT new.revision FROM state, log AS new LEFT JOIN log AS old ON old.revision = new.previous
	WHERE new.previous >= new.revision OR new.revision > watermark AND (new.operation <> 1 OR old.revision IS NOT NULL) AND
		(old.resource, old.key) IS DISTINCT FROM (new.resource, new.key) AND
		new.revision NOT IN ` + amongDamaged + ` AND new.previous NOT IN ` + amongDamaged

func (db session) checkLog(ctx context.Context, damaged []int64) error {
	return db.enforce(ctx, damaged,
		rule{"the state table does not have one row", `SELECT count(*) FROM state HAVING count(*) <> 1`},
		rule{"the watermark is past the newest revision", `SELECT watermark FROM state WHERE watermark > ` + newestRevision},
		rule{"a revision is past the counter", `SELECT revision FROM log WHERE revision > ` + newestRevision},
		rule{"a revision is no create, update or delete", `
			SELECT revision FROM log
			WHERE (operation NOT IN (1, 2, 3) OR (operation = 3) <> (body IS NULL)) AND revision NOT IN ` + amongDamaged},
		rule{"a revision has lost the version before it", brokenLinks},
		rule{"a version is the one before two others", `
			SELECT previous FROM state, log WHERE revision > watermark AND previous > 0 AND revision NOT IN ` + amongDamaged + `
			GROUP BY previous HAVING count(*) > 1`},
	)
}

func (db session) checkIndex(ctx context.Context, damaged []int64) error {
	inLog, err := db.checksumColumn()
	if err != nil {
		return err
	}
	inLatest := strings.Replace(inLog, "log.", "latest.", 1)
	return db.enforce(ctx, damaged,
		rule{"a revision is missing from the index of keys", `
			SELECT log.revision FROM log LEFT JOIN latest USING (resource, key)
			WHERE ifnull(latest.revision, 0) < log.revision AND log.revision NOT IN ` + amongDamaged},
		rule{"the index of keys disagrees with the log", `
			SELECT latest.resource || ' ' || latest.key FROM latest LEFT JOIN log USING (revision)
			WHERE (latest.resource, latest.key, live, latest.uptime, latest.labels, latest.fields, ` + inLatest + `) IS DISTINCT FROM
				(log.resource, log.key, operation <> 3, log.uptime, log.labels, log.fields, ` + inLog + `) AND revision NOT IN ` + amongDamaged},
	)
}

func (db session) checkTags(ctx context.Context) error {
	if hasTags, err := db.hasColumn("tags", "tag"); err != nil || !hasTags { // the first format has none
		return err
	}
	err := db.enforce(ctx, nil,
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
	err = db.eachIndexed(func(_ Key, fields Attributes) error {
		missing += len(fields.Tags())
		return ctx.Err()
	})
	if err == nil && missing != 0 {
		return contradiction{damage(fmt.Sprintf("the index of tags lacks %d of them", missing))}
	}
	return err
}

// eachIndexed visits the fields of every key in the index. A visit may write.
func (db session) eachIndexed(visit func(Key, Attributes) error) error {
	const query = `SELECT resource, key, fields FROM latest WHERE (resource, key) > (?, ?) ORDER BY resource, key LIMIT ?`
	for lastResource, lastPath := "", ""; ; {
		var page []Record
		err := db.each(func(row scanner) error {
			var resource, path, fields string
			if err := row.Scan(&resource, &path, &fields); err != nil {
				return contradiction{damage("the index of keys: " + err.Error())}
			}
			if resource < lastResource || resource == lastResource && path <= lastPath {
				return contradiction{"the index of keys is out of order"} // paging could go round for ever
			}
			lastResource, lastPath = resource, path
			page = append(page, Record{Key: keyAt(resource, path), Fields: Attributes(fields)})
			return nil
		}, query, lastResource, lastPath, int64(maxBatchWrites))
		for i := 0; i < len(page) && err == nil; i++ {
			err = visit(page[i].Key, page[i].Fields)
		}
		if err != nil || len(page) < maxBatchWrites {
			return err
		}
	}
}
