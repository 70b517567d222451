// Package integrity finds damage in a database, confines it to single objects where it can, and rebuilds what follows from the log.
//
// Check and its parts only read, and work on any released format. A Monitor runs them in the background for an open store,
// and remembers what they and the store's own reads have found. It is safe for concurrent use.
package integrity

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// contradiction is damage that leaves the tables at odds with each other, so that a query can give a wrong answer without an error.
type contradiction struct{ record.Damage }

func (c contradiction) Unwrap() error { return c.Damage }

// IsDamage reports whether an error says that the database is damaged, or that its disk cannot read it.
func IsDamage(err error) bool {
	if failure, ok := errors.AsType[*driver.Error](err); ok {
		const primary = 0xff
		code := failure.Code()
		return code&primary == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB ||
			code == sqlite3.SQLITE_IOERR_READ || code == sqlite3.SQLITE_IOERR_CORRUPTFS
	}
	return errors.As(err, new(record.Damage)) || errors.As(err, new(*record.DamagedError))
}

// Check reads the whole database and returns the first damage in it. It decrypts the bodies whose key is among the ciphers.
func Check(ctx context.Context, readers *backend.Pool, ciphers []*record.Cipher) error {
	if err := checkPages(ctx, readers); err != nil {
		return err
	}
	if err := checkTables(ctx, readers, nil); err != nil {
		return err
	}
	return checkRows(ctx, readers, ciphers, func(_ *tables.LogRow, damage error) error { return damage })
}

// CheckStructure is Check, but accepts damage that is confined to single rows of the log.
func CheckStructure(ctx context.Context, readers *backend.Pool) error {
	report, err := reportOnRows(ctx, readers, nil)
	if err != nil {
		return err
	}
	return checkTablesAndPages(ctx, readers, report.damaged)
}

// checkTablesAndPages checks the tables first, since a contradiction is the graver fault.
func checkTablesAndPages(ctx context.Context, readers *backend.Pool, damaged revisions) error {
	if err := checkTables(ctx, readers, damaged); err != nil {
		return err
	}
	return checkPages(ctx, readers)
}

func checkPages(ctx context.Context, readers *backend.Pool) error {
	return readers.Use(ctx, func(db backend.Conn) error { return db.CheckPages(ctx) })
}

// checkRows shows visit each row of the log, with its damage or nil.
func checkRows(ctx context.Context, readers *backend.Pool, ciphers []*record.Cipher, visit func(*tables.LogRow, error) error) error {
	for after := int64(0); ; {
		var page []tables.LogRow
		var seal record.Seal
		err := readers.Snapshot(ctx, func(db backend.Conn) (err error) {
			if seal, err = tables.ReadSeal(db); err != nil {
				return err
			}
			page, err = tables.LogRowsAfter(db, after, `TRUE`)
			return err
		})
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			r := &page[i]
			if r.Checksum == record.ReplacedChecksum {
				continue
			}
			if err := visit(r, r.Verify(seal, ciphers)); err != nil {
				return err
			}
		}
		after = page[len(page)-1].Revision
	}
}

// maxDamagedRows is the number from which damage is no longer taken to be that of single objects.
const maxDamagedRows = 10_000

// rowsReport is what a pass over the log has found.
type rowsReport struct {
	damaged          revisions
	firstDamage      error
	hasOldFormatRows bool
}

func reportOnRows(ctx context.Context, readers *backend.Pool, ciphers []*record.Cipher) (report rowsReport, err error) {
	err = checkRows(ctx, readers, ciphers, func(r *tables.LogRow, damage error) error {
		if damage == nil {
			report.hasOldFormatRows = report.hasOldFormatRows || r.Checksum == record.NoChecksum
			return nil
		}
		report.damaged = append(report.damaged, r.Revision)
		report.firstDamage = cmp.Or(report.firstDamage, damage)
		if len(report.damaged) > maxDamagedRows {
			return fmt.Errorf("over %d rows are %w", maxDamagedRows, report.firstDamage)
		}
		return nil
	})
	return report, err
}
