package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/migrations"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

// Connection is to a PostgreSQL database, for a command or for a server that has yet to open its Store.
// Stores may be using it meanwhile.
type Connection struct {
	ReadOnly
	database *datastore
}

// Connect changes nothing. It fails with ErrUnavailable if a later try could succeed.
func Connect(ctx context.Context, url string) (*Connection, error) {
	database, err := newDatastore(url)
	if err != nil {
		return nil, err
	}
	c := &Connection{ReadOnly{reader: database.pool(1, answerTimeout)}, database}
	err = database.withConn(ctx, func(*sqlx.Conn) error { return nil })
	if down, isDown := errors.AsType[outage](err); isDown && !postgres.MayPass(down.cause) {
		err = down.cause
	}
	if err != nil {
		return nil, fmt.Errorf("datastore %s: %w", c, errors.Join(err, c.Close()))
	}
	return c, nil
}

// String names the database, without the password.
func (c *Connection) String() string { return c.database.name }

// Close hangs up.
func (c *Connection) Close() error { return errors.Join(c.ReadOnly.Close(), c.database.db.Close()) }

// ClusterConfig fails unless the database has a cluster, in this release's format.
func (c *Connection) ClusterConfig(ctx context.Context) (ClusterConfig, error) {
	if err := c.database.withConn(ctx, func(conn *sqlx.Conn) error { return migrations.CheckPostgres(ctx, conn) }); err != nil {
		return ClusterConfig{}, err
	}
	common, err := c.reader.common(ctx)
	if err == nil && common.IsEmpty() {
		err = errors.New("it holds no Coracle cluster")
	}
	return common, err
}

func (c *Connection) migrate(ctx context.Context) error {
	return c.database.withConn(ctx, func(conn *sqlx.Conn) error { return migrations.ApplyPostgres(ctx, conn) })
}

// Amend migrates, and then changes the ClusterConfig under the write lock. It tells change how many servers are running.
// After a success the caller counts as one of them until Close, so there is no gap before its Store has a lease.
func (c *Connection) Amend(ctx context.Context, change func(common *ClusterConfig, servers int) error) error {
	const census = `
		SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
		WHERE locktype = 'advisory' AND datname = current_database() AND (classid::integer, objid::integer, objsubid) = (?::integer, ?::integer, 2)`
	if err := c.migrate(ctx); err != nil {
		return err
	}
	return c.reader.transact(ctx, func(db session) error {
		schema, servers, isCounted := c.database.schema.Load(), 0, false
		common, err := db.soundCommon()
		if err == nil {
			err = db.row(census, schema, int64(servingLock)).Scan(&servers)
		}
		if err == nil {
			err = change(&common, servers)
		}
		if err == nil {
			err = db.row(`SELECT pg_try_advisory_lock_shared(?::integer, ?::integer)`, schema, int64(servingLock)).Scan(&isCounted)
		}
		switch {
		case err != nil:
			return err
		case !isCounted:
			return outage{errors.New("a restore is under way")}
		}
		return db.setCommon(common)
	})
}

// Contents are all that a datastore holds. The records keep their revisions, and the history starts at At.Revision.
type Contents struct {
	ClusterConfig ClusterConfig
	At            Position
	Records       iter.Seq2[*Stored, error]
}

// Replace swaps the contents, in one transaction, for those that plan returns when it is shown the old ones without their records.
// It is refused while any server runs, and none can start until Close.
func (c *Connection) Replace(ctx context.Context, plan func(old Contents) (Contents, error)) error {
	return c.reader.use(ctx, func(db session) error {
		if err := db.excludeServers(ctx); err != nil {
			return err
		}
		if err := c.migrate(ctx); err != nil {
			return err
		}
		return db.transact(func(db session) (err error) {
			defer db.takeTime()()
			var old Contents
			if old.ClusterConfig, _, err = db.common(); err != nil {
				return err
			}
			if old.At, _, err = db.position(); err != nil {
				return err
			}
			next, err := plan(old)
			if err != nil {
				return err
			}
			return db.replaceAll(ctx, next)
		})
	})
}

// excludeServers gives PostgreSQL a moment to notice one that has just stopped.
func (db session) excludeServers(ctx context.Context) error {
	const tries, pause = 20, 50 * time.Millisecond
	for range tries {
		var isAlone bool
		if err := db.row(`SELECT pg_try_advisory_lock(?::integer, ?::integer)`, db.link.schema.Load(), int64(servingLock)).Scan(&isAlone); err != nil || isAlone {
			return err
		}
		if !rest(ctx, pause) {
			return ctx.Err()
		}
	}
	return errors.New("it is in use by a running server, or by another restore: stop every server first")
}

// replaceAll does not truncate, which would empty the snapshot of a backup that is being taken.
func (db session) replaceAll(ctx context.Context, next Contents) error {
	for _, statement := range []string{
		`DELETE FROM agents`, `DELETE FROM gaps`, `DELETE FROM tags`, `DELETE FROM latest`, `DELETE FROM log`, `UPDATE state SET garbage = 0`,
	} {
		if err := db.send(statement); err != nil {
			return err
		}
	}
	if err := db.importAll(ctx, next.At, next.Records); err != nil {
		return err
	}
	if err := db.setCommon(next.ClusterConfig); err != nil {
		return err
	}
	return db.link.flush()
}
