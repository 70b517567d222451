package access

import (
	"crypto/rand"
	"time"
)

// longestAbsence is the longest that a server is believed to have been off. A clock that is further past a date is taken to be wrong.
const longestAbsence = 5 * 365 * 24 * time.Hour

// reading is the wall clock and the store's uptime at one moment.
type reading struct {
	wall   time.Time
	uptime time.Duration
}

func (c *Service) readClock() reading { return reading{c.Now(), c.Store.Uptime()} }

// earliest is a date that has certainly come, since no database is older than Coracle.
func (r reading) earliest() time.Time {
	return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).Add(r.uptime)
}

// isSet is false for a clock that has started from 1970, or from some other default.
func (r reading) isSet() bool { return !r.wall.Before(r.earliest()) }

// run is the time since this server started. All of it has been counted, so the wall clock has nothing to add to it.
type run struct {
	id          string
	startUptime time.Duration
	// slept returns for how long the machine has been suspended since the start, which the uptime leaves out.
	slept func() time.Duration
}

func newRun(uptime time.Duration) run {
	before := timeSuspended()
	return run{id: rand.Text(), startUptime: uptime, slept: func() time.Duration { return timeSuspended() - before }}
}
