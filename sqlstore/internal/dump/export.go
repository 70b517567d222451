// Package dump moves whole databases: it exports the live records at one revision, imports them into an empty database,
// and salvages what can be read of a damaged one. Bodies stay as they are stored, encrypted or not.
// Export and Salvage read every released format. Each call is independent of any other.
package dump

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Sink takes an export. Its calls may be slow.
type Sink interface {
	// Begin is called once, with the number of calls to Add that follow.
	Begin(at tables.Position, records int64) error
	Add(r *record.Stored) error
}

// Source is a database to export.
type Source struct {
	Readers *backend.Pool
	// IsShared says that another server may compact meanwhile, so the export keeps one snapshot throughout.
	// Otherwise it reads in short snapshots, which leave SQLite's WAL free, and the caller must hold back compaction.
	IsShared bool
	// Uptime is reported if it is later than the stored one.
	Uptime time.Duration
	// Ciphers are used to verify the encrypted bodies.
	Ciphers []*record.Cipher
}

// Export gives sink every live record, all at one revision, in the order of their keys.
// It fails for a damaged database, or in time its backups would replace all the good ones.
func Export(ctx context.Context, source Source, sink Sink) error {
	e := &exporter{source: source, sink: sink}
	if !source.IsShared {
		return e.run(func(read func(backend.Conn) error) error { return source.Readers.Snapshot(ctx, read) })
	}
	return source.Readers.Snapshot(ctx, func(db backend.Conn) error {
		defer db.DisableTimeouts()()
		return e.run(func(read func(backend.Conn) error) error { return cmp.Or(ctx.Err(), read(db)) })
	})
}

// exporter is an export in progress.
type exporter struct {
	source Source
	sink   Sink
	at     tables.Position
	// inMemory is a record.NameList of the resources that are kept in memory. What the disk has of them is left out.
	inMemory string
	// resource and path are of the last key read.
	resource, path string
	isFinished     bool
}

func (e *exporter) run(inSnapshot func(read func(backend.Conn) error) error) error {
	var remaining int64
	err := inSnapshot(func(db backend.Conn) (err error) {
		remaining, err = e.begin(db)
		return err
	})
	if err != nil {
		return err
	}
	if err := e.sink.Begin(e.at, remaining); err != nil {
		return err
	}
	for !e.isFinished {
		var page []tables.LogRow
		err := inSnapshot(func(db backend.Conn) (err error) {
			page, err = e.nextPage(db)
			return err
		})
		if err != nil {
			return err
		}
		for i := range page {
			if err := cmp.Or(page[i].Verify(e.at.Seal, e.source.Ciphers), page[i].VerifyJSON()); err != nil {
				return err
			}
			if err := e.sink.Add(&page[i].Stored); err != nil {
				return err
			}
			remaining--
		}
	}
	if remaining != 0 {
		return record.Damage("the log does not hold the objects that its index names")
	}
	return nil
}

// begin fixes the revision of the export, and returns how many records it has.
func (e *exporter) begin(db backend.Conn) (records int64, err error) {
	if e.at, err = tables.ReadPosition(db); err != nil {
		return 0, err
	}
	e.at.Uptime = max(e.at.Uptime, e.source.Uptime)
	if _, e.inMemory, err = tables.ReadInMemory(db); err != nil {
		return 0, err
	}
	err = db.Row(`SELECT count(*) FROM latest WHERE live AND instr(?, ' ' || resource || ' ') = 0`, e.inMemory).Scan(&records)
	return records, err
}

// nextPage reads the newest version of the next keys. For one that is newer than the export, it follows the links back.
func (e *exporter) nextPage(db backend.Conn) (page []tables.LogRow, err error) {
	checksumColumn, err := tables.ChecksumColumn(db)
	if err != nil {
		return nil, err
	}
	newest := `
		SELECT latest.resource, latest.key, log.revision, log.uptime, log.labels, log.fields, encoding, body, ` + checksumColumn + `
		FROM latest CROSS JOIN log ON log.revision = latest.revision
		WHERE (latest.resource, latest.key) > (?, ?) AND log.resource = latest.resource AND log.key = latest.key
		ORDER BY latest.resource, latest.key`
	older := `
		WITH RECURSIVE chain (revision) AS (
			SELECT ?1 UNION ALL
			SELECT previous FROM chain CROSS JOIN log ON log.revision = chain.revision
			WHERE chain.revision > ?2 AND previous < log.revision)
		SELECT log.revision, uptime, labels, fields, encoding, body, ` + checksumColumn + `
		FROM chain CROSS JOIN log ON log.revision = chain.revision
		WHERE chain.revision <= ?2 AND resource = ?3 AND key = ?4`
	var watermark int64
	if err := db.Row(`SELECT watermark FROM state`).Scan(&watermark); err != nil {
		return nil, err
	}
	if watermark > e.at.Revision {
		return nil, backend.ErrCompacted
	}
	limit := backend.Limit{Rows: tables.PageRows, Bytes: tables.PageBytes}
	query, args := db.LimitQuery(limit, `ifnull(length(body), 0)`, newest, e.resource, e.path)
	var rows, size int
	e.isFinished = true
	err = db.Each(func(row backend.Row) error {
		if limit.IsReached(rows, size) {
			e.isFinished = false
			return backend.StopRows
		}
		r := tables.LogRow{Operation: record.Update} // a delete is known by its missing body, and left out
		columns := []any{
			&e.resource, &e.path, &r.Revision, (*tables.Milliseconds)(&r.WrittenAt),
			(*string)(&r.Labels), (*string)(&r.Fields), &r.Encoding, &r.Body, &r.Checksum,
		}
		lastResource, lastPath := e.resource, e.path
		if err := row.Scan(columns...); err != nil {
			return err
		}
		if e.resource < lastResource || e.resource == lastResource && e.path <= lastPath {
			return record.Damage("the index of keys is out of order") // paging might never end
		}
		rows++
		size += r.Size()
		if r.Revision > e.at.Revision {
			r.Body = nil
			scanOlder := func(row backend.Row) error { return row.Scan(columns[2:]...) }
			if err := db.Each(scanOlder, older, r.Revision, e.at.Revision, e.resource, e.path); err != nil {
				return err
			}
			size += r.Size()
		}
		if r.Body != nil && !strings.Contains(e.inMemory, " "+e.resource+" ") {
			r.Key = record.KeyAt(e.resource, e.path)
			page = append(page, r)
		}
		return nil
	}, query, args...)
	return page, err
}
