package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A store gives up its jobs at most beat + probeTimeout after it was last heard, which is before PostgreSQL hands them on.
const (
	beat         = time.Second
	probeTimeout = 3 * time.Second
	leasePeriod  = 5 * time.Second
)

// lease is a connection that holds advisory locks, and that PostgreSQL ends after leasePeriod of silence.
// So it is timed by one clock, and ends at once with a process that is killed.
type lease struct {
	link      *link
	id        int64
	wanted    chan struct{} // wakes keep
	renewedAt atomic.Pointer[time.Time]

	mu   sync.Mutex
	jobs map[int64]*job // by lock
}

// job is something that one store does at a time.
type job struct {
	// isLocked and mayOverlap belong to the goroutine that renews. The second says that another store may have had the job.
	isLocked, mayOverlap bool
	// term is nil while another store has the job.
	term    context.Context
	endTerm context.CancelFunc
	began   chan struct{}
}

func newLease(database *datastore, id int64) *lease {
	return &lease{
		link: &link{datastore: database, timeout: probeTimeout, translations: map[string]translation{}},
		id:   id, wanted: make(chan struct{}, 1), jobs: map[int64]*job{},
	}
}

// HasLease reports whether a shared store has renewed its lease within the time that one lasts.
func (v *AgentOwner) HasLease() bool {
	s := v.store
	return time.Since(*s.sharing.lease.renewedAt.Load()) < leasePeriod
}

// Lead runs work while this store leads those that share the database. The context of work ends when the lead is lost,
// and work runs again when that is regained. Lead returns when ctx ends, or when work returns by itself.
func (s *Store) Lead(ctx context.Context, work func(context.Context) error) error {
	return s.LeadIn(ctx, "", work)
}

// LeadIn is Lead for a job that not every store takes on. It has its own leader, among those that do.
func (s *Store) LeadIn(ctx context.Context, jobName string, work func(context.Context) error) error {
	if s.sharing == nil {
		return work(ctx)
	}
	for ctx.Err() == nil {
		term, began := s.sharing.lease.want(jobName)
		if term == nil {
			select {
			case <-began:
			case <-ctx.Done():
			}
			continue
		}
		working, stop := context.WithCancel(ctx)
		release := context.AfterFunc(term, stop)
		err := work(working)
		release()
		if stop(); term.Err() == nil {
			return err
		}
	}
	return nil
}

// want returns the present term of a job, or else a channel that closes when one begins.
func (l *lease) want(name string) (term context.Context, began <-chan struct{}) {
	lock := -1 - int64(crc32.ChecksumIEEE([]byte(name))&math.MaxInt32)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.jobs[lock] == nil {
		l.jobs[lock] = &job{began: make(chan struct{})}
		select {
		case l.wanted <- struct{}{}:
		default:
		}
	}
	return l.jobs[lock].term, l.jobs[lock].began
}

func (l *lease) leads() bool {
	term, _ := l.want("")
	return term != nil
}

func (l *lease) keep(ctx context.Context) {
	for pause := beat; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.wanted:
		case <-time.After(pause):
		}
		if pause = beat; l.renew(ctx) != nil { // Sync logs an outage
			pause = beat / 4
			l.giveUp()
		}
	}
}

func (l *lease) renew(ctx context.Context) error {
	db := session{link: l.link}
	if l.link.conn == nil {
		if err := l.take(ctx, db); err != nil {
			return err
		}
	}
	if err := db.exec(`SELECT 1`); err != nil {
		return err
	}
	l.renewedAt.Store(new(time.Now()))
	l.mu.Lock()
	jobs := maps.Clone(l.jobs)
	l.mu.Unlock()
	for lock, j := range jobs {
		if !j.isLocked {
			if err := db.row(`SELECT pg_try_advisory_lock(?::integer, ?::integer)`, l.link.schema.Load(), lock).Scan(&j.isLocked); err != nil {
				return err
			}
			// A store whose connection was cut learns of it only at its next beat.
			if j.mayOverlap = j.mayOverlap || !j.isLocked; j.mayOverlap {
				continue
			}
		}
		l.begin(ctx, j)
	}
	return nil
}

// take shares the lock on its own id, which the connection before may still have.
func (l *lease) take(ctx context.Context, db session) error {
	const query = `
		SELECT pg_try_advisory_lock_shared(?1::integer, ?2::integer) AND pg_try_advisory_lock_shared(?1::integer, ?3::integer)
			AND pg_try_advisory_lock_shared(?1::integer, ?4::integer)`
	if err := l.link.dial(ctx); err != nil {
		return err
	}
	l.link.add(nil, fmt.Sprint(`SET idle_session_timeout = `, leasePeriod.Milliseconds()), nil)
	var isTaken bool
	err := db.row(query, l.link.schema.Load(), int64(servingLock), int64(readsGapsLock), l.id).Scan(&isTaken)
	if err == nil && !isTaken {
		return outage{errors.New("a restore is under way")}
	}
	return err
}

func (l *lease) begin(ctx context.Context, j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if j.term == nil {
		j.term, j.endTerm = context.WithCancel(context.WithoutCancel(ctx))
		close(j.began)
	}
}

func (l *lease) giveUp() {
	l.mu.Lock()
	for _, j := range l.jobs {
		if j.isLocked, j.mayOverlap = false, true; j.term != nil {
			j.endTerm()
			j.term, j.began = nil, make(chan struct{})
		}
	}
	l.mu.Unlock()
	l.link.hangUp()
}
