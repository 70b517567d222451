package sqlstore

import (
	"cmp"
	"context"
	"strings"
	"time"
)

const exportPageBytes = 256 << 10

// Position is how far a database has come.
type Position struct {
	// Revision is that of the newest change in the database. No object kept in memory has passed Reserved.
	Revision, Reserved int64
	Uptime             time.Duration
	Seal               Seal
	// Gaps are those between PostgreSQL's ranges. If it has gone back in time, the revisions that it lost are in one.
	Gaps Gaps
}

// Stored is a record with all else that the database knows of it.
type Stored struct {
	Record
	// WrittenAt is the uptime at its commit.
	WrittenAt time.Duration
	// Encoding says what Body is. Zero is plain JSON, and one is that under the Seal.
	Encoding int64
}

// Sink takes an export. Its calls may be slow.
type Sink interface {
	// Begin is called once, with the number of calls to Add that follow.
	Begin(at Position, records int64) error
	Add(record *Stored) error
}

// Position returns how far the database has come.
func (s *Store) Position(ctx context.Context) (at Position, err error) {
	at, err = s.readers.position(ctx)
	at.Uptime = s.Uptime()
	return at, err
}

// Export gives sink every live record in the database, all at one revision. Writes go on meanwhile, but compaction waits.
func (s *Store) Export(ctx context.Context, sink Sink) error {
	defer s.holdHistory()()
	return s.readers.export(ctx, s.Uptime(), s.options.Encryption.Ciphers, sink)
}

func (p *pool) position(ctx context.Context) (at Position, err error) {
	err = p.snapshot(ctx, func(db session) (err error) {
		at, _, err = db.position()
		return err
	})
	return at, err
}

// position reads every released format, since a database is backed up before it is migrated.
func (db session) position() (at Position, inMemory string, err error) {
	const query = `SELECT ` + newestRevision + `, uptime, ifnull((SELECT uptime FROM log ORDER BY revision DESC LIMIT 1), 0) FROM state`
	var lastCommit time.Duration
	if err := db.row(query).Scan(&at.Revision, (*milliseconds)(&at.Uptime), (*milliseconds)(&lastCommit)); err != nil {
		return at, "", err
	}
	at.Uptime = max(at.Uptime, lastCommit)
	hasReserved, err := db.hasColumn("state", "reserved")
	if hasReserved {
		err = db.row(`SELECT reserved, in_memory FROM state`).Scan(&at.Reserved, &inMemory)
	}
	if err == nil {
		at.Seal, err = db.seal()
	}
	if err == nil {
		at.Gaps, err = db.gaps()
	}
	return at, inMemory, err
}

// milliseconds scans an uptime column.
type milliseconds time.Duration

func (m *milliseconds) Scan(value any) error {
	count, isNumber := value.(int64)
	if *m = milliseconds(time.Duration(count) * time.Millisecond); !isNumber {
		return damage("an uptime is not a number")
	}
	return nil
}

// exporter is an export in progress.
type exporter struct {
	revision       int64
	inMemory       string
	resource, path string // the last key read
	finished       bool
}

// export reads SQLite in short snapshots, which leave the WAL free. On PostgreSQL it keeps one, since another store may be compacting.
func (p *pool) export(ctx context.Context, uptime time.Duration, ciphers []*Cipher, sink Sink) error {
	if p.db != nil {
		return exportThrough(func(read func(session) error) error { return p.snapshot(ctx, read) }, uptime, ciphers, sink)
	}
	return p.snapshot(ctx, func(db session) error {
		defer db.takeTime()()
		return exportThrough(func(read func(session) error) error { return cmp.Or(ctx.Err(), read(db)) }, uptime, ciphers, sink)
	})
}

func exportThrough(snapshot func(func(session) error) error, uptime time.Duration, ciphers []*Cipher, sink Sink) error {
	var (
		e       exporter
		at      Position
		missing int64
	)
	err := snapshot(func(db session) (err error) {
		if at, e.inMemory, err = db.position(); err != nil {
			return err
		}
		return db.row(`SELECT count(*) FROM latest WHERE live AND instr(?, ' ' || resource || ' ') = 0`, e.inMemory).Scan(&missing)
	})
	if err != nil {
		return err
	}
	e.revision, at.Uptime = at.Revision, max(at.Uptime, uptime)
	if err := sink.Begin(at, missing); err != nil {
		return err
	}
	for !e.finished {
		var page []logRow
		if err := snapshot(func(db session) (err error) { page, err = e.nextPage(db); return err }); err != nil {
			return err
		}
		for i := range page {
			// Backups of a damaged database must fail, or in time they would replace all the good ones.
			if err := cmp.Or(page[i].verify(at.Seal, ciphers), page[i].verifyJSON()); err != nil {
				return err
			}
			if err := sink.Add(&page[i].Stored); err != nil {
				return err
			}
			missing--
		}
	}
	if missing != 0 {
		return damage("the log does not hold the objects that its index names")
	}
	return nil
}

func (e *exporter) nextPage(db session) (page []logRow, err error) {
	sum, err := db.checksumColumn()
	if err != nil {
		return nil, err
	}
	newest := `
		SELECT latest.resource, latest.key, log.revision, log.uptime, log.labels, log.fields, encoding, body, ` + sum + `
		FROM latest CROSS JOIN log ON log.revision = latest.revision
		WHERE (latest.resource, latest.key) > (?, ?) AND log.resource = latest.resource AND log.key = latest.key
		ORDER BY latest.resource, latest.key`
	rewound := `
		WITH RECURSIVE chain (revision) AS (
			SELECT ?1 UNION ALL
			SELECT previous FROM chain CROSS JOIN log ON log.revision = chain.revision WHERE chain.revision > ?2 AND previous < log.revision)
		SELECT log.revision, uptime, labels, fields, encoding, body, ` + sum + `
		FROM chain CROSS JOIN log ON log.revision = chain.revision
		WHERE chain.revision <= ?2 AND resource = ?3 AND key = ?4`
	var watermark int64
	if err := db.row(`SELECT watermark FROM state`).Scan(&watermark); err != nil {
		return nil, err
	} else if watermark > e.revision {
		return nil, ErrCompacted
	}
	within, rows, size := reach{maxBatchWrites, exportPageBytes}, 0, 0
	query, args := db.limited(within, `ifnull(length(body), 0)`, newest, e.resource, e.path)
	e.finished = true
	err = db.each(func(row scanner) error {
		if e.finished = !within.isPassed(rows, size); !e.finished {
			return errEnough
		}
		var r logRow
		columns := []any{
			&e.resource, &e.path, &r.Revision, (*milliseconds)(&r.WrittenAt),
			(*string)(&r.Labels), (*string)(&r.Fields), &r.Encoding, &r.Body, &r.checksum,
		}
		lastResource, lastPath := e.resource, e.path
		if err := row.Scan(columns...); err != nil {
			return err
		}
		if e.resource < lastResource || e.resource == lastResource && e.path <= lastPath {
			return damage("the index of keys is out of order") // paging could go round for ever
		}
		if rows, size = rows+1, size+r.size(); r.Revision > e.revision {
			r.Body = nil
			if err := db.each(func(row scanner) error { return row.Scan(columns[2:]...) }, rewound, r.Revision, e.revision, e.resource, e.path); err != nil {
				return err
			}
			size += r.size()
		}
		if r.Body != nil && !strings.Contains(e.inMemory, " "+e.resource+" ") {
			r.Key = keyAt(e.resource, e.path)
			page = append(page, r)
		}
		return nil
	}, query, args...)
	return page, err
}
