package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/pgconnect"
)

// PostgreSQL hides a commit while it waits for a synchronous standby. But it shows the commit if that wait is cancelled,
// if the session is ended, or if the primary restarts. A failover would then lose what clients have seen.
//
// So no query is ever cancelled. While a standby is configured, a writer whose commit has returned publishes its revision in the
// sequence named replicated, at the cost of a round trip, and no server shows a later revision than that. A server that finds
// the sequence behind for too long makes a commit of its own, which returns once the standby has all earlier ones too.

// standbyState is what a process knows of the standby.
type standbyState struct {
	// isConfigured follows a reload of PostgreSQL's settings at the next Sync.
	isConfigured atomic.Bool
	// safeRevision is the newest that may be shown. safeStamp is that of a ClusterConfig that may be used.
	safeRevision, safeStamp atomic.Int64
	// isStalled is set from when a commit has waited too long with a standby configured, until any server is seen to commit.
	isStalled atomic.Bool
}

const (
	hasStandbyColumn = `current_setting('synchronous_standby_names') <> ''`
	publishedColumn  = `(SELECT last_value FROM replicated)`
	// publishTimeout is how long a writer gets to set the sequence once its commit is visible.
	publishTimeout = 250 * time.Millisecond
	// stalledLockTimeout is how long a write waits for the lock while a commit that holds it is known to be stalled.
	stalledLockTimeout = 500 * time.Millisecond
)

var errNotReplicated error = unavailableError{errors.New("it has a commit that its synchronous standby is not known to have")}

// commitWrites ends a transaction that holds the write lock.
func (c *conn) commitWrites() error {
	// Only a transaction that has written waits for the standby.
	const query = `
		SELECT ` + backend.NewestRevision + `, common_stamp, ` + publishedColumn + `
		FROM state WHERE pg_current_xact_id_if_assigned() IS NOT NULL`
	const publish = `SELECT set_config('synchronous_commit', 'off', true), setval('replicated', greatest(?, ` + publishedColumn + `))`
	standby := &c.client.standby
	var head, stamp, published int64
	hasWaited := false
	c.queueRecordGap()
	if standby.isConfigured.Load() {
		c.enqueue(func(row backend.Row) error {
			hasWaited = true
			return row.Scan(&head, &stamp, &published)
		}, query)
	}
	if err := c.commit(); err != nil {
		return err
	}
	if err := withDriver(c.sql, checkWaitNotCancelled); err != nil {
		c.disconnect()
		return unansweredError{unavailableError{err}}
	}
	if hasWaited {
		logstate.StoreMax(&standby.safeRevision, head)
		standby.safeStamp.Store(stamp)
	}
	if head > published {
		_ = c.Exec(publish, head) // the commit is safe either way, and a reader can find that out for itself
	}
	return nil
}

func checkWaitNotCancelled(driver *pgx.Conn) error {
	if pgconnect.HasCancelledWait(driver.PgConn()) {
		return errors.New("its wait for the synchronous standby was cancelled")
	}
	return nil
}

// awaitPublished fails with errNotReplicated unless a revision that has been read may be shown.
// published is the value of the sequence that the caller has read with it.
func (c *conn) awaitPublished(revision, published int64) error {
	standby := &c.client.standby
	began := time.Now()
	for standby.isConfigured.Load() && revision > max(published, standby.safeRevision.Load()) {
		waited := time.Since(began)
		if waited > publishTimeout {
			return errNotReplicated
		}
		time.Sleep(waited / 4)
		if err := c.Row(`SELECT ` + publishedColumn).Scan(&published); err != nil {
			return err
		}
	}
	logstate.StoreMax(&standby.safeRevision, revision)
	return nil
}

// awaitStandby returns once the standby has all that was committed when it was called.
// It takes the write lock, so that sessions do not pile up while the standby is down.
func (c *conn) awaitStandby() error {
	err := c.transactOnce(func(db backend.Conn) error { return db.Queue(`UPDATE state SET uptime = uptime`) })
	if errors.Is(err, backend.ErrUnknownOutcome) { // the caller has asked for no write, so it must not get that error
		return fmt.Errorf("%w (%s)", errNotReplicated, err.Error())
	}
	return err
}

// retryOnceReplicated runs work, which leaves no transaction open.
// If that meets a commit which the standby may lack, it waits for the standby and runs work again.
func (c *conn) retryOnceReplicated(work func() error) error {
	const maxTries = 4
	for try := 1; ; try++ {
		if err := work(); try == maxTries || !errors.Is(err, errNotReplicated) {
			return err
		}
		if err := c.awaitStandby(); err != nil {
			return err
		}
	}
}

// showOnlyReplicated guards each read. Even one that finds nothing may rest on a commit, such as a delete.
func showOnlyReplicated(db backend.Conn, work func(backend.Conn) error) error {
	const query = `SELECT ` + backend.NewestRevision + `, ` + publishedColumn
	c := ownConn(db)
	if !c.client.standby.isConfigured.Load() {
		return work(db)
	}
	var head, published int64
	trailer := &statement{sql: translatePhrases(query), visit: func(row backend.Row) error { return row.Scan(&head, &published) }}
	workErr := c.withTrailer(trailer, work)
	if errors.Is(workErr, backend.ErrUnavailable) {
		return workErr
	}
	err := c.awaitPublished(head, published)
	if errors.Is(err, errNotReplicated) {
		err = c.awaitStandby()
	}
	return cmp.Or(err, workErr)
}

func (c *conn) withTrailer(trailer *statement, work func(backend.Conn) error) error {
	c.trailer = trailer
	defer func() { c.trailer = nil }()
	return work(c)
}
