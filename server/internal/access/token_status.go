package access

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// clockInterval is the time between looks at the clock while any Token has a lifetime. Nothing tells a process that it has been set.
const clockInterval = 10 * time.Second

func (c *Service) deadlineOf(token *resources.Token) deadline {
	status := &token.Status
	if status.ExpiresAtUptime == 0 {
		return deadline{}
	}
	d := deadline{
		uptime: time.Duration(status.ExpiresAtUptime) * time.Second, hadPassed: status.ExpiredByClock,
		date:        token.CreationTimestamp.Add(time.Duration(token.Spec.LifetimeSeconds) * time.Second),
		isOfThisRun: status.DatedAtUptimeMilliseconds > c.thisRun.startUptime.Milliseconds(),
	}
	if status.ExpirationTimestamp != nil {
		d.date = status.ExpirationTimestamp.Time
	}
	return d
}

// statusChange returns the change that a Token's status needs, or nil if it is right.
func (c *Service) statusChange(d deadline, now reading) func(*resources.TokenStatus) {
	if now.uptime >= d.uptime {
		return func(status *resources.TokenStatus) { status.Expired = true }
	}
	if date, isBetter := d.betterDate(now, c.thisRun.slept); isBetter {
		return func(status *resources.TokenStatus) {
			status.ExpirationTimestamp, status.DatedAtUptimeMilliseconds = new(metav1.NewTime(date)), now.uptime.Milliseconds()
			status.ExpiredByClock = false
		}
	}
	if hasPassed := d.hasPassedByClock(now, c.thisRun.slept); hasPassed != d.hadPassed {
		return func(status *resources.TokenStatus) { status.ExpiredByClock = hasPassed }
	}
	return nil
}

// checkDateOf also has the status put right at once, if the clock has been set since the last look.
func (c *Service) checkDateOf(t *namedToken) error {
	if !t.isMortal() {
		return nil
	}
	if c.statusChange(t.deadline, c.readClock()) != nil {
		c.mortalsChanged.send()
	}
	return c.checkDate(t.deadline)
}

// updateTokenStatuses stores what the next start could not find out for itself, and returns how long until it should look again.
func (c *Service) updateTokenStatuses(ctx context.Context) (time.Duration, error) {
	mortal, err := c.tokensByExpiry.Get(ctx, true)
	if err != nil || len(mortal) == 0 {
		return 0, err
	}
	next := c.Store.Uptime() + clockInterval
	for _, each := range mortal {
		t, now := each.Value, c.readClock()
		if t.deadline.uptime > now.uptime {
			next = min(next, t.deadline.uptime)
		}
		if !t.deadline.canBeJudgedBy(now) { // only the uptime will end it, even if nobody uses it
			c.saveUptimeWithin(now.uptime, longestAbsence)
		}
		if change := c.statusChange(t.deadline, now); change != nil {
			if err := c.editStatus(ctx, t, change); err != nil {
				return 0, err
			}
		}
	}
	return c.until(next), nil
}

func (c *Service) editStatus(ctx context.Context, t *namedToken, change func(*resources.TokenStatus)) error {
	tokens := resources.NewClient[*resources.Token](c.Registry).Status()
	return reconcile.IgnoreNotFound(tokens.EditUID(ctx, cache.Key{Name: t.name}, t.uid, func(token *resources.Token) { change(&token.Status) }))
}
