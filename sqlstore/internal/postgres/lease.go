package postgres

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// A server stops leading at most renewInterval + probeTimeout after its last renewal, which is before PostgreSQL ends its lease.
const (
	renewInterval     = time.Second
	probeTimeout      = 3 * time.Second
	leaseDuration     = 5 * time.Second
	reconnectInterval = renewInterval / 4
)

// lease is a connection that holds advisory locks, and that PostgreSQL ends after leaseDuration of silence.
// So it is timed by one clock, and ends at once with a process that is killed.
type lease struct {
	serverID int64
	// Only the goroutine that renews uses conn and its pid.
	conn *conn
	pid  int64

	newElection chan struct{} // wakes run
	renewedAt   atomic.Pointer[time.Time]

	mu        sync.Mutex
	elections map[int64]*election // by the key of their lock
}

// election is for a role that one server has at a time. Whoever holds its advisory lock has won it.
type election struct {
	// Only the goroutine that renews uses these two. mayHavePredecessor says that another server may have led.
	hasLock, mayHavePredecessor bool

	// term is nil unless this server leads. won is closed when it is set.
	term *term
	won  chan struct{}
}

// term is an unbroken time as the leader.
type term struct {
	ctx   context.Context
	end   context.CancelFunc
	fence *backend.Fence
}

func newLease(client *client, serverID int64) *lease {
	return &lease{
		serverID: serverID, conn: client.newConn(probeTimeout),
		newElection: make(chan struct{}, 1), elections: map[int64]*election{},
	}
}

// isHeld reports whether the lease has been renewed within the time that it lasts.
func (l *lease) isHeld() bool { return time.Since(*l.renewedAt.Load()) < leaseDuration }

// lead runs work in each term. It returns when ctx ends, or when work returns while its term lasts.
func (l *lease) lead(ctx context.Context, electionName string, work func(context.Context) error) error {
	for ctx.Err() == nil {
		term, won := l.campaign(electionName)
		if term == nil {
			select {
			case <-won:
			case <-ctx.Done():
			}
			continue
		}
		if err := term.run(ctx, work); term.ctx.Err() == nil {
			return err
		}
	}
	return nil
}

func (t *term) run(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(backend.WithFence(ctx, t.fence))
	defer cancel()
	stopFollowing := context.AfterFunc(t.ctx, cancel)
	defer stopFollowing()
	return work(ctx)
}

// campaign enters an election for as long as the server runs. It returns the present term, or else a channel that closes when one begins.
func (l *lease) campaign(electionName string) (_ *term, won <-chan struct{}) {
	lock := -1 - int64(crc32.ChecksumIEEE([]byte(electionName))&math.MaxInt32)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.elections[lock] == nil {
		l.elections[lock] = &election{won: make(chan struct{})}
		select {
		case l.newElection <- struct{}{}:
		default:
		}
	}
	return l.elections[lock].term, l.elections[lock].won
}

// run renews the lease until ctx ends.
func (l *lease) run(ctx context.Context) {
	wait := renewInterval
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.newElection:
		case <-time.After(wait):
		}
		wait = renewInterval
		if err := l.renew(ctx); err != nil { // Sync logs an outage
			wait = reconnectInterval
			l.resign()
		}
	}
}

// renew takes the lease or keeps it alive, and tries to win each election.
func (l *lease) renew(ctx context.Context) error {
	if l.conn.sql == nil {
		if err := l.acquire(ctx); err != nil {
			return err
		}
	}
	if err := l.conn.Exec(`SELECT 1`); err != nil {
		return err
	}
	l.renewedAt.Store(new(time.Now()))
	l.mu.Lock()
	elections := maps.Clone(l.elections)
	l.mu.Unlock()
	for lock, e := range elections {
		if !e.hasLock {
			const query = `SELECT pg_try_advisory_lock(?::integer, ?::integer)`
			if err := l.conn.Row(query, l.conn.client.schema.Load(), lock).Scan(&e.hasLock); err != nil {
				return err
			}
			// A predecessor whose connection was cut learns of it only at its next renewal, so the term starts at our next.
			e.mayHavePredecessor = e.mayHavePredecessor || !e.hasLock
			if e.mayHavePredecessor {
				continue
			}
		}
		l.beginTerm(ctx, lock, e)
	}
	return nil
}

// acquire takes the lock on the server's own ID in shared mode, since its previous connection may still hold that.
func (l *lease) acquire(ctx context.Context) error {
	const query = `
		SELECT pg_backend_pid(),
			pg_try_advisory_lock_shared(?1::integer, ?2::integer) AND pg_try_advisory_lock_shared(?1::integer, ?3::integer)
			AND pg_try_advisory_lock_shared(?1::integer, ?4::integer)`
	if err := l.conn.Connect(ctx); err != nil {
		return err
	}
	l.conn.enqueue(nil, fmt.Sprint(`SET idle_session_timeout = `, leaseDuration.Milliseconds()))
	var isAcquired bool
	row := l.conn.Row(query, l.conn.client.schema.Load(), int64(servingLock), int64(readsGapsLock), l.serverID)
	if err := row.Scan(&l.pid, &isAcquired); err != nil {
		return err
	}
	if !isAcquired {
		return errRestoring
	}
	return nil
}

func (l *lease) beginTerm(ctx context.Context, lock int64, e *election) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.term == nil {
		e.term = &term{fence: l.fenceFor(lock)}
		e.term.ctx, e.term.end = context.WithCancel(context.WithoutCancel(ctx))
		close(e.won)
	}
}

// fenceFor returns a fence that holds while the present connection holds an election's lock. A later term of the same server
// has another connection. The server's own lock is tested too, since a process ID can recur, as after a failover.
//
// The test runs under the write lock. So no write of a leader is committed after any write of its successor.
func (l *lease) fenceFor(lock int64) *backend.Fence {
	const isLost = `
		SELECT FROM pg_locks WHERE ` + ownLocks + ` AND pid = ?2 AND objid::integer IN (?3, ?4) AND granted HAVING count(*) <> 2`
	args := []any{l.conn.client.schema.Load(), l.pid, lock, l.serverID}
	return &backend.Fence{Err: backend.ErrNotLeader, Query: isLost, Args: [][]any{args}}
}

// resign ends every term, and only then releases the locks.
func (l *lease) resign() {
	l.mu.Lock()
	for _, e := range l.elections {
		e.hasLock = false
		e.mayHavePredecessor = true
		if e.term != nil {
			e.term.end()
			e.term = nil
			e.won = make(chan struct{})
		}
	}
	l.mu.Unlock()
	l.conn.disconnect()
}
