package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/migrations"
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/dump"
	"github.com/coracle/coracle/sqlstore/internal/pgconnect"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Admin is one connection to a database, without a lease. Servers may be using the database meanwhile.
type Admin struct {
	client *client
	pool   *backend.Pool
}

// Connect changes nothing. It fails with ErrUnavailable if a later try could succeed.
func Connect(ctx context.Context, url string) (*Admin, error) {
	client, err := newClient(url)
	if err != nil {
		return nil, err
	}
	a := &Admin{client: client, pool: client.newPool(1, answerTimeout)}
	err = client.withSQLConn(ctx, func(*sqlx.Conn) error { return nil })
	if down, isDown := errors.AsType[unavailableError](err); isDown && !pgconnect.IsTransient(down.cause) {
		err = down.cause
	}
	if err != nil {
		return nil, fmt.Errorf("datastore %s: %w", a, errors.Join(err, a.Close()))
	}
	return a, nil
}

// String names the database, without the password.
func (a *Admin) String() string { return a.client.name }

// Pool has the one connection.
func (a *Admin) Pool() *backend.Pool { return a.pool }

// Close disconnects, and so releases the locks that Amend and Replace have taken.
func (a *Admin) Close() error { return errors.Join(a.pool.Close(), a.client.db.Close()) }

// ClusterConfig fails unless the database has a cluster, in this release's format.
func (a *Admin) ClusterConfig(ctx context.Context) (config ClusterConfig, err error) {
	if err := a.client.withSQLConn(ctx, func(conn *sqlx.Conn) error { return migrations.CheckPostgres(ctx, conn) }); err != nil {
		return config, err
	}
	config, err = ReadConfig(ctx, a.pool)
	if err == nil && config.IsEmpty() {
		return config, migrations.ErrNoCluster
	}
	return config, err
}

func (a *Admin) migrate(ctx context.Context) error {
	return a.client.withSQLConn(ctx, func(conn *sqlx.Conn) error { return migrations.ApplyPostgres(ctx, conn) })
}

// Amend migrates, and then changes the ClusterConfig under the write lock. It tells change how many servers are running.
// After a success the caller counts as one of them until Close, so it is counted while its store has yet to take a lease.
func (a *Admin) Amend(ctx context.Context, change func(config *ClusterConfig, servers int) error) error {
	const countServers = `SELECT count(*) FROM pg_locks WHERE ` + ownLocks + ` AND objid::integer = ?2`
	const countSelf = `SELECT pg_try_advisory_lock_shared(?::integer, ?::integer)`
	if err := a.migrate(ctx); err != nil {
		return err
	}
	return a.pool.Transact(ctx, func(db backend.Conn) error {
		config, err := readSoundConfig(db)
		if err != nil {
			return err
		}
		var servers int
		if err := db.Row(countServers, a.client.schema.Load(), int64(servingLock)).Scan(&servers); err != nil {
			return err
		}
		if err := change(&config, servers); err != nil {
			return err
		}
		var isCounted bool
		if err := db.Row(countSelf, a.client.schema.Load(), int64(servingLock)).Scan(&isCounted); err != nil {
			return err
		}
		if !isCounted {
			return errRestoring
		}
		return writeConfig(db, config)
	})
}

// Contents are all that a database holds. The records keep their revisions, and the history starts at At.Revision.
type Contents struct {
	ClusterConfig ClusterConfig
	At            tables.Position
	Records       iter.Seq2[*record.Stored, error]
}

// Replace swaps the contents, in one transaction, for those that plan returns when it is shown the old ones without their records.
// It is refused while any server runs, and none can start until Close.
func (a *Admin) Replace(ctx context.Context, plan func(old Contents) (Contents, error)) error {
	return a.pool.Use(ctx, func(db backend.Conn) error {
		if err := a.lockOutServers(ctx, db); err != nil {
			return err
		}
		if err := a.migrate(ctx); err != nil {
			return err
		}
		return db.Transact(func(db backend.Conn) (err error) {
			defer db.DisableTimeouts()()
			var old Contents
			if old.ClusterConfig, _, err = readConfig(db); err != nil {
				return err
			}
			if old.At, err = tables.ReadPosition(db); err != nil {
				return err
			}
			next, err := plan(old)
			if err != nil {
				return err
			}
			return replaceContents(ctx, db, next)
		})
	})
}

// lockOutServers gives PostgreSQL a moment to notice one that has just stopped.
func (a *Admin) lockOutServers(ctx context.Context, db backend.Conn) error {
	const tries, pause = 20, 50 * time.Millisecond
	const query = `SELECT pg_try_advisory_lock(?::integer, ?::integer)`
	for range tries {
		var isAlone bool
		if err := db.Row(query, a.client.schema.Load(), int64(servingLock)).Scan(&isAlone); err != nil || isAlone {
			return err
		}
		if !backend.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return errors.New("it is in use by a running server, or by another restore: stop every server first")
}

// replaceContents does not truncate, which would empty the snapshot of a backup that is being taken.
func replaceContents(ctx context.Context, db backend.Conn, next Contents) error {
	for _, table := range []string{"agents", "gaps", "tags", "latest", "log"} {
		if err := db.Queue(`DELETE FROM ` + table); err != nil {
			return err
		}
	}
	if err := db.Queue(`UPDATE state SET garbage = 0`); err != nil {
		return err
	}
	if err := dump.Import(ctx, db, next.At, failingIfNotIndexable(next.Records)); err != nil {
		return err
	}
	if err := writeConfig(db, next.ClusterConfig); err != nil {
		return err
	}
	return db.Flush() // while the timeouts are still disabled
}

func failingIfNotIndexable(records iter.Seq2[*record.Stored, error]) iter.Seq2[*record.Stored, error] {
	return func(yield func(*record.Stored, error) bool) {
		records(func(r *record.Stored, err error) bool {
			if err != nil {
				return yield(r, err)
			}
			if err := checkIndexable(&r.Record); err != nil {
				return yield(r, dump.RecordError(r, err))
			}
			return yield(r, nil)
		})
	}
}
