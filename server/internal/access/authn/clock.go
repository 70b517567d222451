package authn

import (
	"crypto/rand"
	"time"
)

// maxDowntime is the longest that a server is believed to have been off. A clock that is further past a date is taken to be wrong.
const maxDowntime = 5 * 365 * 24 * time.Hour

// clockReading is the wall clock and the store's uptime at one moment.
type clockReading struct {
	wall   time.Time
	uptime time.Duration
}

func (a *Authenticator) readClock() clockReading {
	return clockReading{a.runtime.Now(), a.store.Uptime()}
}

// earliest is a date that has certainly come, since no database is older than Coracle.
func (r clockReading) earliest() time.Time {
	return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).Add(r.uptime)
}

// isSet is false for a clock that has started from 1970, or from some other default.
func (r clockReading) isSet() bool { return !r.wall.Before(r.earliest()) }

// processRun is the life of this server process. The uptime has counted all of it, so the wall clock has nothing to add to it.
type processRun struct {
	id          string
	startUptime time.Duration
	// slept returns for how long the machine has been suspended since the start, which the uptime leaves out.
	slept func() time.Duration
}

func newProcessRun(uptime time.Duration) processRun {
	before := timeSuspended()
	return processRun{id: rand.Text(), startUptime: uptime, slept: func() time.Duration { return timeSuspended() - before }}
}
