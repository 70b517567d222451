package access

import (
	"fmt"
	"time"
)

// A token ends at an uptime or at a date, whichever comes first. The uptime cannot be early, so its verdict is final.
// The date makes up for time that was not counted, as while the server was off. It holds only for as long as the clock says so.

// ErrExpiredByClock is the ErrInvalidCredential of a token that still has running time, and so is good again if the clock proves wrong.
var ErrExpiredByClock = fmt.Errorf("%w: it has expired by the server's clock", ErrInvalidCredential)

// deadline is when a token ends. It is zero for one that has no lifetime.
type deadline struct {
	uptime time.Duration
	date   time.Time
	// isOfThisRun says that the date was set since this server started.
	isOfThisRun bool
	// hadPassed is the verdict of the last plausible clock, if that was stored.
	hadPassed bool
}

// isDated is false if the date came from a clock that was not set.
func (d deadline) isDated() bool { return reading{d.date, d.uptime}.isSet() }

// canBeJudgedBy reports whether both the clock and the date are plausible.
func (d deadline) canBeJudgedBy(now reading) bool {
	return now.isSet() && d.isDated() && now.wall.Sub(d.date) < longestAbsence
}

func (d deadline) hasPassedByClock(now reading, slept func() time.Duration) bool {
	switch {
	case d.uptime == 0:
		return false
	case !d.canBeJudgedBy(now):
		return d.hadPassed
	case now.wall.Before(d.date):
		return false
	case d.isOfThisRun:
		// Unless the machine has slept, the clock has been put forward, as by the first answer from a time server.
		return now.uptime+slept() >= d.uptime
	}
	return true
}

// betterDate returns the date that the running time which is left leads to, if that is more to be trusted than the one there is.
func (d deadline) betterDate(now reading, slept func() time.Duration) (date time.Time, isBetter bool) {
	const tolerance = time.Minute
	date = now.wall.Add(d.uptime - now.uptime)
	switch {
	case !now.isSet():
		return date, false
	case !d.isDated() || d.date.Sub(date) > longestAbsence:
		return date, true
	}
	// After a sleep, a step of the clock cannot be told from the time that has passed.
	return date, d.isOfThisRun && d.date.Sub(date).Abs() > tolerance && slept() < tolerance
}

func (c *Service) checkDate(d deadline) error {
	if d.uptime != 0 && d.hasPassedByClock(c.readClock(), c.thisRun.slept) {
		return ErrExpiredByClock
	}
	return nil
}
