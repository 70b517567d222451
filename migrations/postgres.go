package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jmoiron/sqlx"
)

//go:embed postgres/*.sql
var postgresFiles embed.FS

const postgresScripts = "postgres/*.sql"

// ErrNoCluster is for a PostgreSQL database that no server has used.
var ErrNoCluster = errors.New("it holds no Coracle cluster")

// CheckPostgres returns an error unless the current schema is in the format that this release writes. It only reads.
func CheckPostgres(ctx context.Context, db *sqlx.Conn) error {
	version, pending, err := postgresFormat(ctx, db)
	switch {
	case err != nil:
		return err
	case version == 0:
		return ErrNoCluster
	case len(pending) > 0:
		return fmt.Errorf("it is in the older format %d: use the release that its servers run", version)
	}
	return nil
}

// ApplyPostgres runs the migrations that the current schema lacks, in one transaction. Callers that come together take turns.
func ApplyPostgres(ctx context.Context, db *sqlx.Conn) error {
	if _, pending, err := postgresFormat(ctx, db); err != nil || len(pending) == 0 {
		return err
	}
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it fails after a commit
	// A wait for a standby that is down would have no limit here. The server's first write makes up for it.
	if _, err := tx.ExecContext(ctx, `SET LOCAL synchronous_commit = local`); err != nil {
		return err
	}
	// This is the store's write lock, so no running server commits meanwhile either.
	const lock = `SELECT pg_advisory_xact_lock(oid::integer, 0) FROM pg_namespace WHERE nspname = current_schema()`
	if _, err := tx.ExecContext(ctx, lock); err != nil {
		return err
	}
	version, pending, err := postgresFormat(ctx, tx)
	if err != nil || len(pending) == 0 {
		return err
	}
	if version == 0 {
		const createFormat = `CREATE TABLE coracle_format (version integer NOT NULL); INSERT INTO coracle_format VALUES (0)`
		if _, err := tx.ExecContext(ctx, createFormat); err != nil {
			return fmt.Errorf("%w; Coracle needs a schema in which its user can create tables", err)
		}
	}
	for _, name := range pending {
		switch err := runPostgres(ctx, tx, name); {
		case err != nil && version == 0:
			return fmt.Errorf("%w; Coracle needs a database or a schema of its own", err)
		case err != nil:
			return fmt.Errorf("migration %s: %w", name, err)
		}
	}
	return tx.Commit()
}

func runPostgres(ctx context.Context, tx *sqlx.Tx, name string) error {
	script, err := postgresFiles.ReadFile(name)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, string(script)+`; UPDATE coracle_format SET version = version + 1`)
	return err
}

// postgresFormat returns the number of migrations that have been applied, and the names of the others.
func postgresFormat(ctx context.Context, db sqlx.QueryerContext) (version int, pending []string, err error) {
	// Unlike to_regclass, this sees a table that another session has made since the transaction began.
	const query = `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'coracle_format')`
	var hasVersion bool
	if err := sqlx.GetContext(ctx, db, &hasVersion, query); err != nil {
		return 0, nil, err
	}
	if hasVersion {
		if err := sqlx.GetContext(ctx, db, &version, `SELECT version FROM coracle_format`); err != nil {
			return 0, nil, err
		}
	}
	known, err := fs.Glob(postgresFiles, postgresScripts)
	if err != nil {
		return 0, nil, err
	}
	if version > len(known) {
		return 0, nil, newerFormatError(version, len(known))
	}
	return version, known[version:], nil
}
