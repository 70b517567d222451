package sqlstore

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

	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

const (
	oldestPostgres      = 14
	postgresConnections = 6 // for reads
	// answerTimeout outlasts a wait for the write lock behind a server that has frozen.
	answerTimeout = 3 * leasePeriod
)

// The advisory locks. The first half of each key is the schema's OID.
const (
	// writeLock is held from before a transaction reads until it has committed. Migrations take it too.
	writeLock = 0
	// servingLock is shared by all servers.
	servingLock = 1
	// readsGapsLock is shared by the servers whose release can read a log that has gaps.
	readsGapsLock = 2
	// firstServerID is the least of the keys that servers hold as their own. Those of jobs are negative.
	firstServerID = 1 << 8
)

// SQLSTATE codes.
const lockTimedOut, tooManyConnections = "55P03", "53300"

// sessionSettings override whatever the database or its user has, and outlast a reload. A commit is durable when it returns, and warns
// if it is not. A server that freezes or vanishes loses its locks. Every query has one good plan, so it is made once, and does not
// rest on statistics.
func sessionSettings() string {
	return fmt.Sprintf(`
		SELECT set_config('synchronous_commit', CASE WHEN given IN ('off', 'local') THEN 'on' ELSE given END, false)
			FROM current_setting('synchronous_commit') AS given;
		SET client_min_messages = warning;
		SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0; SET lock_timeout = %[2]d;
		SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = %[1]d;
		SET tcp_user_timeout = %[1]d; SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
		SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
		SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off`, leasePeriod.Milliseconds(), (leasePeriod + beat).Milliseconds())
}

// datastore is the way to one PostgreSQL database.
type datastore struct {
	db *sqlx.DB
	// name says which, without the password.
	name string
	// schema is the OID of the one that has the tables, as of the newest connection.
	schema atomic.Int64
	// losses counts the times that connections were lost. One made before the last is not trusted.
	losses atomic.Int64
	replication
}

// newDatastore makes no connection.
func newDatastore(address string) (*datastore, error) {
	p := new(datastore)
	connector, err := postgres.NewConnector(address, p.setUp)
	if err != nil {
		return nil, err
	}
	p.name, p.db = connector.String(), sqlx.NewDb(sql.OpenDB(connector), "pgx")
	p.db.SetMaxIdleConns(0) // the pools keep their own
	return p, nil
}

// unsuitable is a database that answers, and cannot be used.
type unsuitable string

func (u unsuitable) Error() string { return string(u) }

func (p *datastore) setUp(ctx context.Context, conn *pgx.Conn) (err error) {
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
	case version < oldestPostgres:
		return unsuitable(fmt.Sprintf("it runs PostgreSQL %d, and Coracle needs %d or later", version, oldestPostgres))
	case schema == nil:
		return unsuitable("no schema in its search_path exists and is open to this user")
	}
	p.schema.Store(*schema)
	p.hasStandby.Store(hasStandby)
	_, err = conn.Exec(ctx, sessionSettings())
	return err
}

// pool returns one whose connections are made when they are needed, and again when they are lost.
func (p *datastore) pool(size int, timeout time.Duration) *pool {
	lent := newPool(size)
	for range size {
		lent.add(session{link: &link{datastore: p, timeout: timeout, translations: map[string]translation{}}})
	}
	return lent
}

// withConn is for work that needs no time limit, on a connection of its own. It fails with ErrUnavailable only if waiting could help.
func (p *datastore) withConn(ctx context.Context, work func(*sqlx.Conn) error) error {
	conn, err := p.connect(ctx)
	if err == nil {
		err = work(conn)
		if isLost(conn) && err != nil || postgres.IsOfClass(err, lockTimedOut) {
			err = outage{err}
		}
		_ = conn.Close() // nothing is left to send
		return err
	}
	if postgres.IsRefusal(err) || errors.As(err, new(unsuitable)) {
		return err
	}
	return outage{err}
}

func (p *datastore) connect(ctx context.Context) (*sqlx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return p.db.Connx(ctx)
}

// withDriver gives what database/sql has no words for: pipelines and notifications.
func withDriver(conn *sqlx.Conn, work func(*pgx.Conn) error) error {
	return conn.Raw(func(driver any) error { return work(driver.(*stdlib.Conn).Conn()) })
}

func isLost(conn *sqlx.Conn) bool {
	return withDriver(conn, func(driver *pgx.Conn) error {
		if driver.IsClosed() {
			return pgconn.ErrConnClosed
		}
		return nil
	}) != nil
}

// outage is ErrUnavailable with its cause.
type outage struct{ cause error }

func (o outage) Error() string   { return ErrUnavailable.Error() + ": " + o.cause.Error() }
func (o outage) Unwrap() []error { return []error{ErrUnavailable, o.cause} }
