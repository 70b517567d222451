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

// CheckPostgres returns an error unless the current schema is in the format that this release writes. It only reads.
func CheckPostgres(ctx context.Context, db *sqlx.Conn) error {
	version, lacking, err := postgresFormat(ctx, db)
	switch {
	case err != nil:
		return err
	case version == 0:
		return errors.New("it holds no Coracle cluster")
	case len(lacking) > 0:
		return fmt.Errorf("it is in the older format %d: use the release that its servers run", version)
	}
	return nil
}

// ApplyPostgres runs the migrations that the current schema lacks, in one transaction. Callers that come together take turns.
func ApplyPostgres(ctx context.Context, db *sqlx.Conn) error {
	if _, lacking, err := postgresFormat(ctx, db); err != nil || len(lacking) == 0 {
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
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(oid::integer, 0) FROM pg_namespace WHERE nspname = current_schema()`); err != nil {
		return err
	}
	version, lacking, err := postgresFormat(ctx, tx)
	if err != nil || len(lacking) == 0 {
		return err
	}
	if version == 0 {
		if _, err := tx.ExecContext(ctx, `CREATE TABLE coracle_format (version integer NOT NULL); INSERT INTO coracle_format VALUES (0)`); err != nil {
			return fmt.Errorf("%w; Coracle needs a schema in which its user can create tables", err)
		}
	}
	for _, name := range lacking {
		script, err := postgresFiles.ReadFile(name)
		if err == nil {
			_, err = tx.ExecContext(ctx, string(script)+`; UPDATE coracle_format SET version = version + 1`)
		}
		if err != nil && version == 0 {
			return fmt.Errorf("%w; Coracle needs a database or a schema of its own", err)
		} else if err != nil {
			return fmt.Errorf("migration %s: %w", name, err)
		}
	}
	return tx.Commit()
}

func postgresFormat(ctx context.Context, db sqlx.QueryerContext) (version int, lacking []string, err error) {
	// Unlike to_regclass, this sees a table that another session has made since the transaction began.
	const isStamped = `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'coracle_format')`
	var hasVersion bool
	if err = sqlx.GetContext(ctx, db, &hasVersion, isStamped); err == nil && hasVersion {
		err = sqlx.GetContext(ctx, db, &version, `SELECT version FROM coracle_format`)
	}
	if err != nil {
		return 0, nil, err
	}
	known, err := fs.Glob(postgresFiles, postgresScripts)
	if err != nil {
		return 0, nil, err
	} else if version > len(known) {
		return 0, nil, newer(version, len(known))
	}
	return version, known[version:], nil
}
