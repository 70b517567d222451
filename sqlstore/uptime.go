package sqlstore

import (
	"context"
	"sync/atomic"
	"time"
)

// Uptime is how long the database has been open, summed over restarts. It never depends on the wall clock.
// A crash loses the time since the last commit. Stores that share a database agree on it to within a second.
func (s *Store) Uptime() time.Duration {
	return s.uptimeAtOpen + time.Since(s.openedAt) + time.Duration(s.uptimeAhead.Load())
}

// Saved is an uptime that a crash cannot take the store back behind.
func (v Clock) Saved() time.Duration {
	s := v.store
	return max(s.uptimeAtOpen, time.Duration(s.savedUptime.Load())*time.Millisecond)
}

const saveUptime = `UPDATE state SET uptime = ?1 WHERE uptime < ?1`

// Save makes the present uptime outlast a crash, as any commit does.
func (v Clock) Save(ctx context.Context) error {
	s := v.store
	var uptime int64
	err := s.writer.transact(ctx, func(db session) error {
		uptime = s.Uptime().Milliseconds()
		return db.send(saveUptime, uptime)
	})
	if err == nil {
		raise(&s.savedUptime, uptime)
	}
	return err
}

// keepUpWith takes an uptime that another store has saved, in milliseconds.
func (s *Store) keepUpWith(saved int64) {
	raise(&s.uptimeAhead, int64(time.Duration(saved)*time.Millisecond-s.uptimeAtOpen-time.Since(s.openedAt)))
	raise(&s.savedUptime, saved)
}

func raise(counter *atomic.Int64, to int64) {
	for old := counter.Load(); old < to && !counter.CompareAndSwap(old, to); {
		old = counter.Load()
	}
}
