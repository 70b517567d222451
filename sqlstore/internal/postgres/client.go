package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/pgconnect"
)

const (
	minVersion      = 14
	readConnections = 6
	// answerTimeout outlasts a wait for the write lock behind a server that has frozen.
	answerTimeout = 3 * leaseDuration
)

// The advisory locks. The first half of each key is the schema's OID, and these are the second.
const (
	// writeLock is held from before a transaction reads until it has committed. Migrations take it too.
	writeLock = 0
	// servingLock is shared by all servers.
	servingLock = 1
	// readsGapsLock is shared by the servers whose release can read a log that has gaps.
	readsGapsLock = 2
	// minServerID is the least of the keys that servers hold as their own. Those of elections are negative.
	minServerID = 1 << 8
)

// ownLocks is SQL for the advisory locks of the schema whose OID is the first argument.
const ownLocks = `
	locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
	AND classid::integer = ?1 AND objsubid = 2`

// SQLSTATE codes, and classes of them.
const (
	lockTimedOut        = "55P03"
	tooManyConnections  = "53300"
	readOnlyTransaction = "25006"
	outOfResources      = "53"
	interrupted         = "57"
	systemFault         = "58"
)

// sessionSettings override whatever the database or its user has, and outlast a reload.
func sessionSettings() string {
	// A commit is durable when it returns, and warns if it is not.
	const durability = `
		SELECT set_config('synchronous_commit', CASE WHEN given IN ('off', 'local') THEN 'on' ELSE given END, false)
			FROM current_setting('synchronous_commit') AS given;
		SET client_min_messages = warning; SET default_transaction_isolation = 'read committed';`
	// A server that freezes or vanishes loses its locks.
	const timeouts = `
		SET statement_timeout = 0; SET lock_timeout = %[2]d;
		SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = %[1]d;
		SET tcp_user_timeout = %[1]d; SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;`
	// Every query has one good plan, so it is made once, and does not rest on statistics.
	// Otherwise a plan that suited the empty tables would be kept as they grow.
	const plans = `
		SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
		SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off`
	return durability + fmt.Sprintf(timeouts, leaseDuration.Milliseconds(), (leaseDuration+renewInterval).Milliseconds()) + plans
}

// client makes the connections to one database, and holds what they share.
type client struct {
	db *sqlx.DB
	// name identifies the database, without the password.
	name string
	// schema is the OID of the one that has the tables, as of the newest connection.
	schema atomic.Int64
	// generation goes up whenever a connection is lost. Those from an earlier one have probably died too, and are not used again.
	generation atomic.Int64
	standby    standbyState
}

// newClient makes no connection.
func newClient(url string) (*client, error) {
	c := new(client)
	connector, err := pgconnect.NewConnector(url, c.setUp)
	if err != nil {
		return nil, err
	}
	c.name = connector.String()
	c.db = sqlx.NewDb(sql.OpenDB(connector), "pgx")
	c.db.SetMaxIdleConns(0) // the pools keep their own
	return c, nil
}

// unsuitableError is for a database that answers, and cannot be used.
type unsuitableError string

func (e unsuitableError) Error() string { return string(e) }

// unavailableError is ErrUnavailable with its cause.
type unavailableError struct{ cause error }

func (e unavailableError) Error() string {
	return backend.ErrUnavailable.Error() + ": " + e.cause.Error()
}
func (e unavailableError) Unwrap() []error { return []error{backend.ErrUnavailable, e.cause} }

var errRestoring error = unavailableError{errors.New("a restore is under way")}

func (c *client) setUp(ctx context.Context, conn *pgx.Conn) (err error) {
	defer func() {
		if err != nil {
			_ = conn.Close(ctx) // the driver would leave it open
		}
	}()
	const query = `
		SELECT current_setting('server_version_num')::integer / 10000,
			(SELECT oid::integer FROM pg_namespace WHERE nspname = current_schema()), ` + hasStandbyColumn
	var hasStandby bool
	var version int
	var schema *int64
	switch err := conn.QueryRow(ctx, query, pgx.QueryExecModeSimpleProtocol).Scan(&version, &schema, &hasStandby); {
	case err != nil:
		return err
	case version < minVersion:
		return unsuitableError(fmt.Sprintf("it runs PostgreSQL %d, and Coracle needs %d or later", version, minVersion))
	case schema == nil:
		return unsuitableError("no schema in its search_path exists and is open to this user")
	}
	c.schema.Store(*schema)
	c.standby.isConfigured.Store(hasStandby)
	_, err = conn.Exec(ctx, sessionSettings())
	return err
}

// newPool returns a pool whose connections are made when they are needed, and again when they are lost.
func (c *client) newPool(size int, timeout time.Duration) *backend.Pool {
	conns := make([]backend.PooledConn, size)
	for i := range conns {
		conns[i] = c.newConn(timeout)
	}
	return backend.NewPool(conns...)
}

// withSQLConn is for work that needs no time limit, on a connection of its own.
// It fails with ErrUnavailable only if waiting could help.
func (c *client) withSQLConn(ctx context.Context, work func(*sqlx.Conn) error) error {
	conn, err := c.dial(ctx)
	switch {
	case pgconnect.IsRefusal(err), errors.As(err, new(unsuitableError)):
		return err
	case err != nil:
		return unavailableError{err}
	}
	defer func() { _ = conn.Close() }() // nothing is left to send
	err = work(conn)
	if err != nil && isClosed(conn) || pgconnect.IsOfClass(err, lockTimedOut) {
		return unavailableError{err}
	}
	return err
}

func (c *client) dial(ctx context.Context) (*sqlx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return c.db.Connx(ctx)
}

// withDriver gives access to what database/sql lacks: pipelines and notifications.
func withDriver(conn *sqlx.Conn, work func(*pgx.Conn) error) error {
	return conn.Raw(func(driver any) error { return work(driver.(*stdlib.Conn).Conn()) })
}

func isClosed(conn *sqlx.Conn) bool {
	return withDriver(conn, func(driver *pgx.Conn) error {
		if driver.IsClosed() {
			return pgconn.ErrConnClosed
		}
		return nil
	}) != nil
}
