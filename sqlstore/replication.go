package sqlstore

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/coracle/coracle/sqlstore/internal/postgres"
)

// PostgreSQL shows a commit before a synchronous standby has it if the wait is cancelled, if the session is ended, or if the
// primary restarts. A failover would then lose what clients have seen. So while a standby is configured, a writer whose commit
// has returned puts its revision in the sequence named replicated, and no store shows a later revision than that.
// A store that finds the sequence behind makes a commit of its own, which returns once the standby has all before it too.

// replication is what a process knows of the standby.
type replication struct {
	// hasStandby says that one is configured. It follows a reload at the next Sync.
	hasStandby atomic.Bool
	// safeRevision is the newest that may be shown. safeStamp is that of a ClusterConfig that may be used.
	safeRevision, safeStamp atomic.Int64
	// isStalled is set from when a commit has waited too long with a standby configured, until any store is seen to commit.
	isStalled atomic.Bool
}

const (
	hasStandbyColumn = `current_setting('synchronous_standby_names') <> ''`
	replicatedColumn = `(SELECT last_value FROM replicated)`
	// publishTimeout is how long a writer gets to set the sequence once its commit shows.
	publishTimeout = 250 * time.Millisecond
	// stalledLockTimeout is how long a write waits for the lock while a commit that has it is known to be stalled.
	stalledLockTimeout = 500 * time.Millisecond
)

var errUnconfirmed error = outage{errors.New("it has a commit that its synchronous standby is not known to have")}

// commitWrites ends a transaction that has the write lock.
func (db session) commitWrites() error {
	// Only a transaction that has written waits for the standby.
	const query = `
		SELECT ` + newestRevision + `, common_stamp, ` + replicatedColumn + `
		FROM state WHERE pg_current_xact_id_if_assigned() IS NOT NULL`
	const publish = `SELECT set_config('synchronous_commit', 'off', true), setval('replicated', greatest(?, ` + replicatedColumn + `))`
	l := db.link
	var head, stamp, published int64
	hasWaited := false
	l.recordGap()
	if l.hasStandby.Load() {
		l.add(func(row scanner) error {
			hasWaited = true
			return row.Scan(&head, &stamp, &published)
		}, query, nil)
	}
	if err := db.commit(); err != nil {
		return err
	}
	if err := withDriver(l.conn, checkWaitNotCancelled); err != nil {
		l.hangUp()
		return unanswered{outage{err}}
	}
	if hasWaited {
		raise(&l.safeRevision, head)
		l.safeStamp.Store(stamp)
	}
	if head > published {
		_ = db.exec(publish, head) // the commit is safe either way, and a reader can find that out for itself
	}
	return nil
}

func checkWaitNotCancelled(driver *pgx.Conn) error {
	if postgres.HasCancelledWait(driver.PgConn()) {
		return errors.New("its wait for the synchronous standby was cancelled")
	}
	return nil
}

// awaitPublished fails with errUnconfirmed unless a revision that has been read may be shown. The caller has read the sequence too.
func (db session) awaitPublished(revision, published int64) error {
	l := db.link
	for began := time.Now(); l.hasStandby.Load() && revision > max(published, l.safeRevision.Load()); {
		waited := time.Since(began)
		if waited > publishTimeout {
			return errUnconfirmed
		}
		time.Sleep(waited / 4)
		if err := db.row(`SELECT ` + replicatedColumn).Scan(&published); err != nil {
			return err
		}
	}
	raise(&l.safeRevision, revision)
	return nil
}

// confirm returns once the standby has all that was committed when it was called.
// It takes the write lock, so that sessions do not pile up while the standby is down.
func (db session) confirm() error {
	err := db.transactOnce(func(db session) error { return db.send(`UPDATE state SET uptime = uptime`) })
	if errors.Is(err, ErrUnknownOutcome) { // of no write that the caller has asked for
		return fmt.Errorf("%w (%s)", errUnconfirmed, err.Error())
	}
	return err
}

// onceConfirmed runs work, which leaves no transaction open, and runs it again if it has met a commit that had to be confirmed.
func (db session) onceConfirmed(work func() error) error {
	const tries = 4
	err := work()
	for try := 1; try < tries && errors.Is(err, errUnconfirmed); try++ {
		if err = db.confirm(); err != nil {
			return err
		}
		err = work()
	}
	return err
}

// showOnlyReplicated guards each read, because even its finding nothing may rest on a commit.
func showOnlyReplicated(db session, work func(session) error) error {
	const query = `SELECT ` + newestRevision + `, ` + replicatedColumn
	l := db.link
	if !l.hasStandby.Load() {
		return work(db)
	}
	var head, published int64
	l.trailer = &queued{sql: inPostgresWords(query), visit: func(row scanner) error { return row.Scan(&head, &published) }}
	err := func() error {
		defer func() { l.trailer = nil }()
		return work(db)
	}()
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	doubt := db.awaitPublished(head, published)
	if errors.Is(doubt, errUnconfirmed) {
		doubt = db.confirm()
	}
	return cmp.Or(doubt, err)
}
