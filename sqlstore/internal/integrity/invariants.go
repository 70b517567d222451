package integrity

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// revisions are those of the rows that are known to be damaged, and that the invariants therefore pass over.
type revisions []int64

// amongDamaged is SQL for the revisions that are the query's first argument, from asJSON.
const amongDamaged = `(SELECT value FROM ` + backend.EachNumber + ` AS damaged)`

func (r revisions) asJSON() string {
	text, _ := json.Marshal(append([]int64{}, r...)) // numbers cannot fail
	return string(text)
}

// invariant has a query for the rows that break it, and the message for that.
type invariant struct{ violation, query string }

// verify returns a contradiction for the first invariant that is broken.
func verify(ctx context.Context, db backend.Conn, damaged revisions, invariants ...invariant) error {
	for _, i := range invariants {
		culprit, isBroken, err := db.FindFirst(ctx, i.query+` LIMIT 1`, damaged.asJSON())
		if err != nil {
			return err
		}
		if isBroken {
			return contradiction{record.Damage(fmt.Sprintf("%s: %q", i.violation, culprit))}
		}
	}
	return nil
}

// checkTables verifies the links between the rows, each table in a snapshot of its own.
func checkTables(ctx context.Context, readers *backend.Pool, damaged revisions) error {
	for _, check := range []func(backend.Conn) error{
		func(db backend.Conn) error { return checkLog(ctx, db, damaged) },
		func(db backend.Conn) error { return checkIndex(ctx, db, damaged) },
		func(db backend.Conn) error { return checkTags(ctx, db) },
	} {
		err := readers.Snapshot(ctx, func(db backend.Conn) error {
			defer db.DisableTimeouts()()
			return check(db)
		})
		if err != nil {
			return err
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

func checkLog(ctx context.Context, db backend.Conn, damaged revisions) error {
	return verify(ctx, db, damaged,
		invariant{"the state table does not have one row", `SELECT count(*) FROM state HAVING count(*) <> 1`},
		invariant{"the watermark is past the newest revision", `SELECT watermark FROM state WHERE watermark > ` + backend.NewestRevision},
		invariant{"a revision is past the counter", `SELECT revision FROM log WHERE revision > ` + backend.NewestRevision},
		invariant{"a revision is no create, update or delete", `
			SELECT revision FROM log
			WHERE (operation NOT IN (1, 2, 3) OR (operation = 3) <> (body IS NULL)) AND revision NOT IN ` + amongDamaged},
		invariant{"a revision has lost the version before it", brokenLinks},
		invariant{"a version is the one before two others", `
			SELECT previous FROM state, log WHERE revision > watermark AND previous > 0 AND revision NOT IN ` + amongDamaged + `
			GROUP BY previous HAVING count(*) > 1`},
	)
}

func checkIndex(ctx context.Context, db backend.Conn, damaged revisions) error {
	logChecksum, err := tables.ChecksumColumn(db)
	if err != nil {
		return err
	}
	indexChecksum := strings.Replace(logChecksum, "log.", "latest.", 1)
	return verify(ctx, db, damaged,
		invariant{"a revision is missing from the index of keys", `
			SELECT log.revision FROM log LEFT JOIN latest USING (resource, key)
			WHERE ifnull(latest.revision, 0) < log.revision AND log.revision NOT IN ` + amongDamaged},
		invariant{"the index of keys disagrees with the log", `
			SELECT latest.resource || ' ' || latest.key FROM latest LEFT JOIN log USING (revision)
			WHERE (latest.resource, latest.key, live, latest.uptime, latest.labels, latest.fields, ` + indexChecksum + `)
				IS DISTINCT FROM (log.resource, log.key, operation <> 3, log.uptime, log.labels, log.fields, ` + logChecksum + `)
				AND revision NOT IN ` + amongDamaged},
	)
}

func checkTags(ctx context.Context, db backend.Conn) error {
	if hasTags, err := db.HasColumn("tags", "tag"); err != nil || !hasTags { // the first format has none
		return err
	}
	err := verify(ctx, db, nil,
		invariant{"a tag belongs to no object", `
			SELECT tag FROM tags LEFT JOIN latest USING (resource, key) WHERE ifnull(instr(fields, ',' || tag || '='), 0) = 0`},
		invariant{"two objects have the same exclusive tag", `
			SELECT tag FROM tags WHERE instr(tag, '` + record.ExclusivePrefix + `') = 1 GROUP BY tag HAVING count(*) > 1`},
	)
	if err != nil {
		return err
	}
	// Every row belongs to an object, so none is missing if the counts agree.
	var stored, expected int
	if err := db.Row(`SELECT count(*) FROM tags`).Scan(&stored); err != nil {
		return err
	}
	err = eachIndexed(db, func(_ record.Key, fields record.Attributes) error {
		expected += len(fields.Tags())
		return ctx.Err()
	})
	if err != nil || stored == expected {
		return err
	}
	return contradiction{record.Damage(fmt.Sprintf("the index of tags lacks %d of them", expected-stored))}
}

// eachIndexed visits the fields of every key in the index. It reads in pages, so a visit may write.
func eachIndexed(db backend.Conn, visit func(record.Key, record.Attributes) error) error {
	const query = `SELECT resource, key, fields FROM latest WHERE (resource, key) > (?, ?) ORDER BY resource, key LIMIT ?`
	var lastResource, lastPath string
	for {
		var page []record.Record
		err := db.Each(func(row backend.Row) error {
			var resource, path, fields string
			if err := row.Scan(&resource, &path, &fields); err != nil {
				return contradiction{record.Damage("the index of keys: " + err.Error())}
			}
			if resource < lastResource || resource == lastResource && path <= lastPath {
				return contradiction{"the index of keys is out of order"} // paging might never end
			}
			lastResource, lastPath = resource, path
			page = append(page, record.Record{Key: record.KeyAt(resource, path), Fields: record.Attributes(fields)})
			return nil
		}, query, lastResource, lastPath, int64(tables.PageRows))
		if err != nil {
			return err
		}
		for _, r := range page {
			if err := visit(r.Key, r.Fields); err != nil {
				return err
			}
		}
		if len(page) < tables.PageRows {
			return nil
		}
	}
}

// ConfirmAbsent verifies that damage to the index does not hide a key that was not found. A search for a key ends between two
// entries, and any entry that misled it is one of those. It fails with ErrConflict if the key exists, or with ErrUnsound.
func ConfirmAbsent(ctx context.Context, readers *backend.Pool, key record.Key) error {
	const entries = `
		SELECT resource, key, revision, live, labels, fields, checksum,
			(resource, key, live) IS (SELECT resource, key, operation <> 3 FROM log WHERE log.revision = latest.revision)
		FROM latest WHERE (resource, key) `
	verifyEntry := func(row backend.Row) error {
		var entry tables.IndexEntry
		var resource, path string
		var agreesWithLog bool
		err := row.Scan(&resource, &path, &entry.Revision, &entry.IsLive,
			(*string)(&entry.Labels), (*string)(&entry.Fields), &entry.Checksum, &agreesWithLog)
		found := record.KeyAt(resource, path)
		switch {
		case err != nil || !agreesWithLog && (entry.Checksum == record.NoChecksum || !entry.IsSound(found)):
			return fmt.Errorf("%w: %w", backend.ErrUnsound, record.Damage("the index of keys is being checked"))
		case found == key && entry.IsLive:
			return backend.ErrConflict
		}
		return nil
	}
	return readers.Snapshot(ctx, func(db backend.Conn) error {
		if err := db.Each(verifyEntry, entries+`>= (?, ?) ORDER BY resource, key LIMIT 1`, key.Resource, key.Path()); err != nil {
			return err
		}
		return db.Each(verifyEntry, entries+`< (?, ?) ORDER BY resource DESC, key DESC LIMIT 1`, key.Resource, key.Path())
	})
}
