package authn

import (
	"fmt"
	"time"
)

// ErrExpiredByClock is the ErrInvalidCredential of a token whose date has passed, but not its uptime.
// The token is valid again if the clock is put back.
var ErrExpiredByClock = fmt.Errorf("%w: it has expired by the server's clock", ErrInvalidCredential)

// deadline is when a token expires: at an uptime or at a date, whichever comes first. It is zero for a token without a lifetime.
type deadline struct {
	uptime time.Duration
	date   time.Time
	// isOfThisRun says that the date was set since this server started.
	isOfThisRun bool
	// hadPassed is what the last plausible clock found, if that was stored.
	hadPassed bool
}

// isDated is false if the date came from a clock that was not set.
func (d deadline) isDated() bool { return clockReading{d.date, d.uptime}.isSet() }

// isComparableTo reports whether both the clock and the date are plausible.
func (d deadline) isComparableTo(now clockReading) bool {
	return now.isSet() && d.isDated() && now.wall.Sub(d.date) < maxDowntime
}

func (d deadline) hasPassedByClock(now clockReading, slept func() time.Duration) bool {
	switch {
	case d.uptime == 0:
		return false
	case !d.isComparableTo(now):
		return d.hadPassed
	case now.wall.Before(d.date):
		return false
	case d.isOfThisRun:
		// Unless the machine has slept, the clock has been put forward, as by the first answer from a time server.
		return now.uptime+slept() >= d.uptime
	}
	return true
}

// betterDate returns now plus the uptime that is left, and whether that is more trustworthy than the token's date.
func (d deadline) betterDate(now clockReading, slept func() time.Duration) (date time.Time, isBetter bool) {
	const tolerance = time.Minute
	date = now.wall.Add(d.uptime - now.uptime)
	switch {
	case !now.isSet():
		return date, false
	case !d.isDated() || d.date.Sub(date) > maxDowntime:
		return date, true
	}
	// After a sleep, a step of the clock cannot be told from the time that has passed.
	return date, d.isOfThisRun && d.date.Sub(date).Abs() > tolerance && slept() < tolerance
}

func (a *Authenticator) checkDate(d deadline) error {
	if d.uptime != 0 && d.hasPassedByClock(a.readClock(), a.process.slept) {
		return ErrExpiredByClock
	}
	return nil
}
