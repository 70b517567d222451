package postgres

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/pgconnect"
)

func (c *conn) Snapshot(work func(backend.Conn) error) error {
	_, err := c.within(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`, work, c.commit)
	return err
}

func (c *conn) Transact(work func(backend.Conn) error) error {
	return c.retryOnceReplicated(func() error { return c.transactOnce(work) })
}

func (c *conn) transactOnce(work func(backend.Conn) error) error {
	standby := &c.client.standby
	c.gap = backend.Gap{}
	triedCommit, err := c.within(`BEGIN`, func(backend.Conn) error {
		if standby.isStalled.Load() {
			c.enqueue(nil, fmt.Sprint(`SET LOCAL lock_timeout = `, stalledLockTimeout.Milliseconds()))
		}
		c.enqueue(nil, `SELECT pg_advisory_xact_lock(?::integer, ?::integer)`, c.client.schema.Load(), int64(writeLock))
		return work(c)
	}, c.commitWrites)

	unanswered, isUnanswered := errors.AsType[unansweredError](err)
	switch {
	case err == nil:
		standby.isStalled.Store(false)
	case pgconnect.IsOfClass(err, lockTimedOut):
		if standby.isConfigured.Load() {
			standby.isStalled.Store(true)
			err = fmt.Errorf("%w; if the synchronous standby is down, writes wait for it", err)
		}
		return errors.Join(err, c.evictFrozenWriter())
	case isUnanswered && triedCommit:
		standby.isStalled.Store(standby.isConfigured.Load())
		return fmt.Errorf("%w: %w", backend.ErrUnknownOutcome, unanswered.cause)
	}
	return err
}

// evictFrozenWriter ends the session of a server that holds the write lock, and has stopped in the middle of sending its batch.
// PostgreSQL's own time limits apply only before and after that.
func (c *conn) evictFrozenWriter() error {
	const query = `
		SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE ` + ownLocks + ` AND objid::integer = ?2 AND granted
			AND state = 'active' AND wait_event = 'ClientRead' AND query_start < now() - ?3 * interval '1 millisecond'`
	return c.Exec(query, c.client.schema.Load(), int64(writeLock), leaseDuration.Milliseconds())
}

func (c *conn) within(begin string, work func(backend.Conn) error, commit func() error) (triedCommit bool, err error) {
	c.enqueue(nil, begin)
	isCommitted := false
	defer func() {
		if !isCommitted {
			c.rollBack()
		}
	}()
	if err := work(c); err != nil {
		return false, err
	}
	err = commit()
	isCommitted = err == nil
	return true, err
}

func (c *conn) commit() error { return c.Exec(`COMMIT`) }

// rollBack leaves no transaction open, if need be by disconnecting.
func (c *conn) rollBack() {
	c.queue = nil
	if c.sql == nil {
		return
	}
	ctx, cancel := c.deadline()
	defer cancel()
	err := withDriver(c.sql, func(driver *pgx.Conn) error {
		const idle = 'I'
		if driver.PgConn().TxStatus() == idle {
			return nil
		}
		return driver.PgConn().Exec(ctx, `ROLLBACK`).Close()
	})
	if err != nil {
		c.markLost()
	}
}

func (c *conn) DisableTimeouts() (restore func()) {
	usual := c.timeout
	c.timeout = 0
	c.enqueue(nil, `SET LOCAL idle_in_transaction_session_timeout = 0`)
	return func() { c.timeout = usual }
}
