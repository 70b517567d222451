package sqlstore

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

// session is one connection: a conn to SQLite, or a link to PostgreSQL. Its statements are all short and cannot
// be cancelled, which spares the goroutines that database/sql and the driver would start for each.
type session struct {
	conn       *sqlx.Conn
	statements *statements
	link       *link
}

func (db session) close() error {
	if db.link != nil {
		db.link.hangUp()
		return nil
	}
	return errors.Join(db.statements.close(), db.conn.Close())
}

func (db session) snapshot(work func(session) error) error {
	begin := `BEGIN`
	if db.link != nil {
		begin = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`
	}
	_, err := db.within(begin, work, session.commit)
	return err
}

// transact has the database's one write lock from before work reads until the commit shows. So revisions show in order.
func (db session) transact(work func(session) error) error {
	if db.link == nil {
		_, err := db.within(`BEGIN IMMEDIATE`, work, session.commit)
		return err
	}
	return db.onceConfirmed(func() error { return db.transactOnce(work) })
}

// transactOnce is for PostgreSQL.
func (db session) transactOnce(work func(session) error) error {
	db.link.gap = Gap{}
	triedCommit, err := db.within(`BEGIN`, func(db session) error {
		if db.link.isStalled.Load() {
			db.link.add(nil, fmt.Sprint(`SET LOCAL lock_timeout = `, stalledLockTimeout.Milliseconds()), nil)
		}
		db.link.add(nil, `SELECT pg_advisory_xact_lock(?::integer, ?::integer)`, []any{db.link.schema.Load(), int64(writeLock)})
		return work(db)
	}, session.commitWrites)
	if err == nil {
		db.link.isStalled.Store(false)
	}
	if postgres.IsOfClass(err, lockTimedOut) {
		if db.link.hasStandby.Load() {
			db.link.isStalled.Store(true)
			err = fmt.Errorf("%w; if the synchronous standby is down, writes wait for it", err)
		}
		return errors.Join(err, db.evictFrozenWriter())
	}
	if lost, isLost := errors.AsType[unanswered](err); isLost && triedCommit {
		db.link.isStalled.Store(db.link.hasStandby.Load())
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, lost.cause)
	}
	return err
}

// evictFrozenWriter ends the session of a server that has the write lock, and has stopped in the middle of sending its batch.
// PostgreSQL's own time limits apply only before and after that.
func (db session) evictFrozenWriter() error {
	return db.exec(`
		SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND granted AND datname = current_database() AND (classid::integer, objid::integer, objsubid) = (?::integer, ?::integer, 2)
			AND state = 'active' AND wait_event = 'ClientRead' AND query_start < now() - ? * interval '1 millisecond'`,
		db.link.schema.Load(), int64(writeLock), leasePeriod.Milliseconds())
}

func (db session) commit() error {
	return db.exec(`COMMIT`)
}

func (db session) within(begin string, work, commit func(session) error) (triedCommit bool, err error) {
	if err := db.send(begin); err != nil {
		return false, err
	}
	committed := false
	defer func() {
		if !committed && db.link != nil {
			db.link.rollBack()
		} else if !committed {
			_ = db.exec(`ROLLBACK`) // fails when the error has made SQLite roll back by itself
		}
	}()
	if err := work(db); err != nil {
		return false, err
	}
	err = commit(db)
	committed = err == nil
	return true, err
}

// takeTime lifts the time limits from the transaction that is open. Call done before it ends.
func (db session) takeTime() (done func()) {
	if db.link == nil {
		return func() {}
	}
	usual := db.link.timeout
	db.link.timeout = 0
	db.link.add(nil, `SET LOCAL idle_in_transaction_session_timeout = 0`, nil)
	return func() { db.link.timeout = usual }
}

func (db session) exec(query string, args ...any) error {
	if db.link != nil {
		db.link.add(nil, query, args)
		return db.link.flush()
	}
	return db.statements.exec(query, args)
}

// send is exec within a transaction, but may leave the statement to go, and to fail, with the next that is waited for.
func (db session) send(query string, args ...any) error {
	if db.link != nil {
		db.link.add(nil, query, args)
		return nil
	}
	return db.exec(query, args...)
}

// eventually is to each what send is to exec.
func (db session) eventually(visit func(scanner) error, query string, args ...any) error {
	if db.link != nil {
		db.link.add(visit, query, args)
		return nil
	}
	return db.each(visit, query, args...)
}

// row returns the first row of a query, whose Scan fails with sql.ErrNoRows if there is none.
func (db session) row(query string, args ...any) scanner {
	var first scanner = failedRow{sql.ErrNoRows}
	err := db.each(func(row scanner) error {
		first = row
		return errEnough
	}, query, args...)
	if err != nil {
		return failedRow{err}
	}
	return first
}

// errEnough ends each early, without an error.
var errEnough = errors.New("enough rows")

// each gets all the rows from PostgreSQL before it visits any, so a query that is ended early must also be limited.
func (db session) each(visit func(scanner) error, query string, args ...any) error {
	if db.link != nil {
		db.link.add(visit, query, args)
		return db.link.flush()
	}
	return db.statements.each(visit, query, args)
}
