// Package migrations holds the database schema as numbered SQL files and brings a database up to date.
//
// The number of files applied is the format version, kept in SQLite's user_version.
// PostgreSQL has its own files and count, which it keeps in the table coracle_format.
// A released file is never edited.
//
// On SQLite each migration runs in a transaction of its own, and the caller keeps other writers away.
// On PostgreSQL they run in one transaction under the store's write lock, so servers may start together.
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jmoiron/sqlx"
)

//go:embed *.sql
var files embed.FS

// applicationID marks a file as Coracle's: "CRCL" in ASCII.
const applicationID = 0x4352434c

// ErrNewer is a format that this release does not know.
var ErrNewer = errors.New("written by a newer release")

// Check returns an error unless db is a Coracle database that this release can open. It only reads.
func Check(ctx context.Context, db *sqlx.Conn) error {
	var owner, version int
	err := db.QueryRowContext(ctx, `SELECT * FROM pragma_application_id, pragma_user_version`).Scan(&owner, &version)
	if err != nil {
		return err
	}
	if owner != applicationID {
		return errors.New("not a Coracle database")
	}
	known, err := fs.Glob(files, "*.sql")
	if err != nil {
		return err
	}
	if version > len(known) {
		return newerFormatError(version, len(known))
	}
	return nil
}

func newerFormatError(version, known int) error {
	return fmt.Errorf("%w (format %d; this release reads up to %d): run the newer release", ErrNewer, version, known)
}

// Apply runs the migrations that db lacks, each in a transaction of its own.
func Apply(ctx context.Context, db *sqlx.Conn) error {
	return applyFrom(ctx, db, files)
}

func applyFrom(ctx context.Context, db *sqlx.Conn, scripts fs.FS) error {
	names, err := fs.Glob(scripts, "*.sql")
	if err != nil {
		return err
	}
	var version int
	if err := db.GetContext(ctx, &version, `PRAGMA user_version`); err != nil {
		return err
	}
	for ; version < len(names); version++ {
		script, err := fs.ReadFile(scripts, names[version])
		if err != nil {
			return err
		}
		if err := run(ctx, db, string(script), version+1); err != nil {
			return fmt.Errorf("migration %s: %w", names[version], err)
		}
	}
	return nil
}

func run(ctx context.Context, db *sqlx.Conn, script string, version int) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;\n", applicationID, version)
	if _, err := tx.ExecContext(ctx, stamp+script); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
