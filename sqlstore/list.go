package sqlstore

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
)

// maxRowsPerRead keeps each read short, so that it neither hogs a connection nor pins the WAL.
const maxRowsPerRead = 4096

// ListQuery asks for one page of a selection, in order of namespace/name.
type ListQuery struct {
	Selection
	// Revision is the state to list. Zero means the newest.
	Revision int64
	// From is the Next of the page before.
	From string
	// MaxRecords and MaxBytes bound the page if they are set. It may exceed MaxBytes by one record.
	MaxRecords, MaxBytes int
	// OmitBodies leaves out every Body.
	OmitBodies bool
}

// Page is part of a list. It can be short, or empty, without being the last.
type Page struct {
	// Records are sure to have their attributes only if the query has a selector.
	Records []Record
	// Damaged has the keys and revisions of the objects that are left out because they fail their checksums.
	// They need not match the selectors.
	Damaged  []Record
	Revision int64
	// Next is where the following page starts, or "" after the last.
	Next string
}

// listStatement spells out only the columns and tests that a list needs, since each costs on every row.
// A row that changed after the listed revision passes the hints: its attributes back then are not known here.
func listStatement(q *ListQuery, listedAt, head int64, among *candidates) (query string, args []any, err error) {
	first, last := q.paths()
	fieldHint := q.fieldHint()
	args = []any{q.Resource, max(first, q.From), last, listedAt, nil, fieldHint}

	columns, source, keys, test := `latest.key, latest.revision`, `latest`, `BETWEEN ?2 AND ?3`, `live`
	if !q.OmitBodies || q.readsAttributes() {
		columns += `, latest.checksum`
	}
	if !q.OmitBodies {
		columns, source = columns+`, body`, source+` LEFT JOIN log ON log.revision = latest.revision`
	}
	if q.readsAttributes() {
		columns += `, latest.labels, latest.fields`
	}
	if fieldHint != "" {
		test = `instr(latest.fields, ?6) > 0 AND ` + test
	}
	for _, hint := range q.labelHints() {
		args = append(args, hint)
		test = `instr(latest.labels, ?` + strconv.Itoa(len(args)) + `) > 0 AND ` + test
	}
	if listedAt < head {
		test += ` OR latest.revision > ?4`
	}
	if among != nil {
		var list []byte
		list, err = json.Marshal(among.paths)
		keys, args[4] = `IN (SELECT value FROM json_each(?5))`, string(list)
	}
	return `SELECT ` + columns + ` FROM ` + source + ` WHERE latest.resource = ?1 AND latest.key ` + keys +
		` AND (` + test + `) ORDER BY latest.key`, args, err
}

func (q *ListQuery) readsAttributes() bool { return q.Labels != nil || q.Fields != nil }

// List reads one page and its revision in one snapshot. It fails with ErrCompacted or ErrFuture.
func (s *Store) List(ctx context.Context, q ListQuery) (Page, error) {
	return s.For(q.Resource).list(ctx, q)
}

func (s *Store) list(ctx context.Context, q ListQuery) (Page, error) {
	if err := s.integrity.refusal(); err != nil {
		return Page{}, err
	}
	page := Page{Revision: q.Revision}
	err := s.readers.snapshot(ctx, func(db session) error {
		kept, err := db.history()
		if err != nil {
			return err
		}
		if page.Revision == 0 {
			page.Revision = kept.head
		}
		if err := cmp.Or(kept.check(page.Revision), db.queueCheckNotLost(q.Revision)); err != nil {
			return err
		}
		var among *candidates
		if s.sharing == nil { // PostgreSQL scans faster than it would send a digest
			if among, err = s.digests.candidates(db, &q, page.Revision, kept); err != nil {
				return err
			}
		}
		query, args, err := listStatement(&q, page.Revision, kept.head, among)
		if err != nil {
			return err
		}
		if among != nil {
			page.Next = among.next // unless the page fills up sooner
		}
		return s.fill(db, &page, &q, query, args)
	})
	if err != nil {
		return page, err
	}
	for _, r := range page.Damaged {
		_ = s.noteDamaged(r) // the page reports it
	}
	return page, s.notice(ctx, page.Revision)
}

func (s *Store) fill(db session, page *Page, q *ListQuery, query string, args []any) error {
	var (
		r                 Record
		sum               checksum
		path              string
		rows, bytes, size int // the first two count what does not match too
	)
	columns, rowSize := []any{&path, &r.Revision}, `length(key)`
	if !q.OmitBodies || q.readsAttributes() {
		columns = append(columns, &sum)
	}
	if !q.OmitBodies {
		columns, rowSize = append(columns, &r.Body), `ifnull(length(body), 0)`
	}
	within := db.reachFor(cmp.Or(q.MaxBytes, maxBatchBytes))
	if db.link != nil && q.MaxRecords > 0 && !q.readsAttributes() {
		const spare = 16 // for rows that are newer than the listed revision
		within.rows = min(within.rows, q.MaxRecords+spare)
	}
	query, args = db.limited(within, rowSize, query, args...)
	if q.readsAttributes() {
		columns = append(columns, (*string)(&r.Labels), (*string)(&r.Fields))
	}
	return db.each(func(row scanner) error {
		r, sum = Record{}, noChecksum
		if err := row.Scan(columns...); err != nil {
			return err
		}
		if within.isPassed(rows, bytes) {
			page.Next = path
			return errEnough
		}
		rows, bytes = rows+1, bytes+len(path)+len(r.Body)
		r.Key = keyAt(q.Resource, path)
		if r.Revision > page.Revision {
			if existed, err := db.rewind(&r, &sum, page.Revision); err != nil || !existed {
				return err
			}
			if q.OmitBodies {
				r.Body = nil
			}
		}
		isSound := !q.readsAttributes() || sum.matchesAttributes(&r, true)
		if isSound && !q.Matches(&r) {
			return nil
		}
		if q.MaxRecords > 0 && len(page.Records) == q.MaxRecords || q.MaxBytes > 0 && size >= q.MaxBytes {
			page.Next = path
			return errEnough
		}
		if isSound && (q.OmitBodies || s.openBody(&r, sum)) {
			page.Records, size = append(page.Records, r), size+r.size()
		} else {
			page.Damaged = append(page.Damaged, Record{Key: r.Key, Revision: r.Revision})
		}
		return nil
	}, query, args...)
}

// rewind follows a record's links back to its version at an older revision, and reports whether it had one.
func (db session) rewind(r *Record, sum *checksum, revision int64) (existed bool, err error) {
	const query = `
		WITH RECURSIVE chain (revision) AS (
			SELECT ?1 UNION ALL
			SELECT previous FROM chain CROSS JOIN log ON log.revision = chain.revision
			WHERE chain.revision > ?2 AND previous < log.revision)
		SELECT log.revision, checksum, labels, fields, body FROM chain CROSS JOIN log ON log.revision = chain.revision
		WHERE chain.revision <= ?2 AND operation <> ?3`
	err = db.each(func(row scanner) error {
		existed = true
		return row.Scan(&r.Revision, sum, (*string)(&r.Labels), (*string)(&r.Fields), &r.Body)
	}, query, r.Revision, revision, int64(Delete))
	return existed, err
}

// Count returns how many objects the query's pages would hold if it had no label or field selector.
// The query must name a revision.
func (s *Store) Count(ctx context.Context, q ListQuery) (count int64, err error) {
	const query = `
		SELECT (SELECT count(*) FROM latest WHERE resource = ?1 AND key BETWEEN ?2 AND ?3 AND live) +
			(SELECT count(*) FILTER (WHERE operation = ?5) - count(*) FILTER (WHERE operation = ?6) FROM log
			 WHERE revision > ?4 AND resource = ?1 AND key BETWEEN ?2 AND ?3)`
	first, last := q.paths()
	err = s.For(q.Resource).readAt(ctx, q.Revision, func(db session) error {
		return db.row(query, q.Resource, max(first, q.From), last, q.Revision, int64(Delete), int64(Create)).Scan(&count)
	})
	return count, err
}

// Versions returns the records at the given revisions, which a list at listedAt named, in that order.
// It stops early once it has read maxBytes. A damaged record has its revision alone.
func (s *Store) Versions(ctx context.Context, listedAt int64, revisions []int64, maxBytes int) (records []Record, err error) {
	const query = `
		SELECT wanted.value, checksum, ifnull(resource, ''), ifnull(log.key, ''), ifnull(labels, ''), ifnull(fields, ''), body
		FROM ` + eachNumber + ` AS wanted LEFT JOIN log ON log.revision = wanted.value`
	wanted, err := json.Marshal(revisions)
	if err != nil {
		return nil, err
	}
	size := 0
	err = s.readAt(ctx, listedAt, func(db session) error {
		query, args := db.limited(reach{len(revisions), max(maxBytes, 1)}, `length(body)`, query, string(wanted))
		return db.eventually(func(row scanner) error {
			var r Record
			var sum checksum
			var resource, path string
			err := row.Scan(&r.Revision, &sum, &resource, &path, (*string)(&r.Labels), (*string)(&r.Fields), &r.Body)
			if err != nil {
				return err
			}
			r.Key = keyAt(resource, path)
			size += r.size()
			if !s.openRecord(&r, sum) {
				r = Record{Revision: r.Revision}
			}
			records = append(records, r)
			if size >= maxBytes {
				return errEnough
			}
			return nil
		}, query, args...)
	})
	return records, err
}

// readAt runs reads in a snapshot whose history includes revision.
func (s *Store) readAt(ctx context.Context, revision int64, work func(session) error) error {
	if err := s.integrity.refusal(); err != nil {
		return err
	}
	return s.readers.snapshot(ctx, func(db session) error {
		err := db.eventually(func(row scanner) error {
			var kept history
			if err := row.Scan(&kept.watermark, &kept.head); err != nil {
				return err
			}
			return cmp.Or(kept.check(revision), errEnough)
		}, historyQuery)
		if err != nil {
			return err
		}
		return work(db)
	})
}
