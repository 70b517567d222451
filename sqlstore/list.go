package sqlstore

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/selectorindex"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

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

func (q *ListQuery) hasSelector() bool { return q.Labels != nil || q.Fields != nil }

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

// List reads one page and its revision in one snapshot. It fails with ErrCompacted or ErrFuture.
func (s *Store) List(ctx context.Context, q ListQuery) (Page, error) {
	return s.For(q.Resource).list(ctx, q)
}

func (s *Store) list(ctx context.Context, q ListQuery) (Page, error) {
	if err := s.monitor.CheckSound(); err != nil {
		return Page{}, err
	}
	page := Page{Revision: q.Revision}
	err := s.readers.Snapshot(ctx, func(db backend.Conn) error {
		// Fix the revision, which must still be in the history.
		history, err := tables.ReadHistory(db)
		if err != nil {
			return err
		}
		page.Revision = cmp.Or(q.Revision, history.Head)
		if err := cmp.Or(history.Check(page.Revision), db.QueueCheckNotLost(q.Revision)); err != nil {
			return err
		}

		// Narrow the keys to read, if the index in memory can.
		candidates, err := s.selectors.Find(db,
			selectorindex.Query{Selection: &q.Selection, From: q.From, Revision: page.Revision, History: history})
		if err != nil {
			return err
		}
		if candidates != nil {
			page.Next = candidates.Next // unless the page fills up sooner
		}

		// Read each key at that revision, and test, verify and decrypt it.
		query, args, err := listStatement(&q, page.Revision, history.Head, candidates)
		if err != nil {
			return err
		}
		return s.fillPage(db, &page, &q, query, args)
	})
	if err != nil {
		return page, err
	}
	for _, r := range page.Damaged {
		_ = s.monitor.ReportDamaged(r) // the page tells the caller
	}
	return page, s.coordinator.SyncTo(ctx, page.Revision) // no read may be ahead of the followers
}

// listStatement spells out only the columns and conditions that a list needs, since each costs on every row.
// A row that changed after the listed revision passes the hints: its attributes back then are not known here.
func listStatement(q *ListQuery, listedAt, head int64, among *selectorindex.Candidates) (query string, args []any, err error) {
	first, last := q.Paths()
	fieldHint := q.FieldHint()
	args = []any{q.Resource, max(first, q.From), last, listedAt, nil, fieldHint}

	columns := `latest.key, latest.revision`
	source := `latest`
	if !q.OmitBodies || q.hasSelector() {
		columns += `, latest.checksum`
	}
	if !q.OmitBodies {
		columns += `, body`
		source += ` LEFT JOIN log ON log.revision = latest.revision`
	}
	if q.hasSelector() {
		columns += `, latest.labels, latest.fields`
	}

	condition := `live`
	if fieldHint != "" {
		condition = `instr(latest.fields, ?6) > 0 AND ` + condition
	}
	for _, hint := range q.LabelHints() {
		args = append(args, hint)
		condition = `instr(latest.labels, ?` + strconv.Itoa(len(args)) + `) > 0 AND ` + condition
	}
	if listedAt < head {
		condition += ` OR latest.revision > ?4`
	}

	keys := `BETWEEN ?2 AND ?3`
	if among != nil {
		paths, err := json.Marshal(among.Paths)
		if err != nil {
			return "", nil, err
		}
		keys = `IN (SELECT value FROM json_each(?5))`
		args[4] = string(paths)
	}
	return `SELECT ` + columns + ` FROM ` + source + ` WHERE latest.resource = ?1 AND latest.key ` + keys +
		` AND (` + condition + `) ORDER BY latest.key`, args, nil
}

// fillPage runs the query from listStatement until the page is full, or the read has gone far enough.
func (s *Store) fillPage(db backend.Conn, page *Page, q *ListQuery, query string, args []any) error {
	var (
		r    Record
		sum  record.Checksum
		path string
	)
	columns := []any{&path, &r.Revision}
	rowSize := `length(key)`
	if !q.OmitBodies || q.hasSelector() {
		columns = append(columns, &sum)
	}
	if !q.OmitBodies {
		columns = append(columns, &r.Body)
		rowSize = `ifnull(length(body), 0)`
	}
	wantedRows := q.MaxRecords
	if q.hasSelector() {
		columns = append(columns, (*string)(&r.Labels), (*string)(&r.Fields))
		wantedRows = 0 // any number may fail to match
	}
	limit := db.PageLimit(cmp.Or(q.MaxBytes, maxBatchBytes), wantedRows)
	query, args = db.LimitQuery(limit, rowSize, query, args...)

	var rowsRead, bytesRead, pageBytes int
	return db.Each(func(row backend.Row) error {
		r, sum = Record{}, record.NoChecksum
		if err := row.Scan(columns...); err != nil {
			return err
		}
		if limit.IsReached(rowsRead, bytesRead) {
			page.Next = path
			return backend.StopRows
		}
		rowsRead++
		bytesRead += len(path) + len(r.Body)
		r.Key = record.KeyAt(q.Resource, path)
		if r.Revision > page.Revision {
			if existed, err := readOlderVersion(db, &r, &sum, page.Revision); err != nil || !existed {
				return err
			}
			if q.OmitBodies {
				r.Body = nil
			}
		}
		isSound := !q.hasSelector() || sum.MatchesAttributes(&r, Update)
		if isSound && !q.Matches(&r) {
			return nil
		}
		if q.MaxRecords > 0 && len(page.Records) == q.MaxRecords || q.MaxBytes > 0 && pageBytes >= q.MaxBytes {
			page.Next = path
			return backend.StopRows
		}
		if isSound && (q.OmitBodies || s.options.Encryption.OpenBody(&r, sum)) {
			page.Records = append(page.Records, r)
			pageBytes += r.Size()
		} else {
			page.Damaged = append(page.Damaged, Record{Key: r.Key, Revision: r.Revision})
		}
		return nil
	}, query, args...)
}

// readOlderVersion follows a record's links back to its version at a revision, and reports whether it had one.
func readOlderVersion(db backend.Conn, r *Record, sum *record.Checksum, revision int64) (existed bool, err error) {
	const query = `
		WITH RECURSIVE chain (revision) AS (
			SELECT ?1 UNION ALL
			SELECT previous FROM chain CROSS JOIN log ON log.revision = chain.revision
			WHERE chain.revision > ?2 AND previous < log.revision)
		SELECT log.revision, checksum, labels, fields, body FROM chain CROSS JOIN log ON log.revision = chain.revision
		WHERE chain.revision <= ?2 AND operation <> ?3`
	err = db.Each(func(row backend.Row) error {
		existed = true
		return row.Scan(&r.Revision, sum, (*string)(&r.Labels), (*string)(&r.Fields), &r.Body)
	}, query, r.Revision, revision, int64(Delete))
	return existed, err
}

// EachPage visits every page of a list, all at one revision, and returns that revision. No read is open during a visit.
// It fails with ErrCompacted if compaction passes the revision meanwhile.
func (s *Store) EachPage(ctx context.Context, query ListQuery, visit func(*Page) error) (int64, error) {
	for {
		page, err := s.List(ctx, query)
		if err != nil {
			return 0, err
		}
		if err := visit(&page); err != nil || page.Next == "" {
			return page.Revision, err
		}
		query.Revision, query.From = page.Revision, page.Next
	}
}

// Count returns how many objects the query's pages would hold if it had no label or field selector.
// The query must name a revision.
func (s *Store) Count(ctx context.Context, q ListQuery) (count int64, err error) {
	const query = `
		SELECT (SELECT count(*) FROM latest WHERE resource = ?1 AND key BETWEEN ?2 AND ?3 AND live) +
			(SELECT count(*) FILTER (WHERE operation = ?5) - count(*) FILTER (WHERE operation = ?6) FROM log
			 WHERE revision > ?4 AND resource = ?1 AND key BETWEEN ?2 AND ?3)`
	first, last := q.Paths()
	err = s.For(q.Resource).readAt(ctx, q.Revision, func(db backend.Conn) error {
		return db.Row(query, q.Resource, max(first, q.From), last, q.Revision, int64(Delete), int64(Create)).Scan(&count)
	})
	return count, err
}
