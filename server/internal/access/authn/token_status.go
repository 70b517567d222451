package authn

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// clockInterval is the time between checks of the clock while a Token has a lifetime. Nothing tells a process that the clock was set.
const clockInterval = 10 * time.Second

func (a *Authenticator) deadlineOf(token *resources.Token) deadline {
	status := &token.Status
	if status.ExpiresAtUptime == 0 {
		return deadline{}
	}
	d := deadline{
		uptime: time.Duration(status.ExpiresAtUptime) * time.Second, hadPassed: status.ExpiredByClock,
		date:        token.CreationTimestamp.Add(time.Duration(token.Spec.LifetimeSeconds) * time.Second),
		isOfThisRun: status.DatedAtUptimeMilliseconds > a.process.startUptime.Milliseconds(),
	}
	if status.ExpirationTimestamp != nil {
		d.date = status.ExpirationTimestamp.Time
	}
	return d
}

// statusChange returns the change that a Token's status needs, or nil if it is right.
func (a *Authenticator) statusChange(d deadline, now clockReading) func(*resources.TokenStatus) {
	if now.uptime >= d.uptime {
		return func(status *resources.TokenStatus) { status.Expired = true }
	}
	if date, isBetter := d.betterDate(now, a.process.slept); isBetter {
		return func(status *resources.TokenStatus) {
			status.ExpirationTimestamp = new(metav1.NewTime(date))
			status.DatedAtUptimeMilliseconds = now.uptime.Milliseconds()
			status.ExpiredByClock = false
		}
	}
	if hasPassed := d.hasPassedByClock(now, a.process.slept); hasPassed != d.hadPassed {
		return func(status *resources.TokenStatus) { status.ExpiredByClock = hasPassed }
	}
	return nil
}

// newTokenStatusController returns the controller that stores what a later server process could not find out for itself.
// Its keys are those of the Tokens that have a lifetime.
func newTokenStatusController(a *Authenticator) *reconcile.Controller[reconcile.Key] {
	expiring := func(change cache.Change[namedToken]) []reconcile.Key {
		if change.New != nil && change.New.expires() {
			return []reconcile.Key{change.Key}
		}
		return nil
	}
	return reconcile.New(a.runtime, reconcile.Options[reconcile.Key]{
		Name:           "token-status",
		Reconcile:      a.reconcileTokenStatus,
		Sources:        []reconcile.Source[reconcile.Key]{reconcile.Watch(a.tokens, expiring)},
		InitialBackoff: minRetryDelay,
	})
}

func (a *Authenticator) reconcileTokenStatus(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	t, err := a.tokens.Get(ctx, key)
	if err != nil || t == nil || !t.expires() {
		return reconcile.Result{}, err
	}
	now := a.readClock()
	if !t.deadline.isComparableTo(now) { // only the uptime will end it, so that must be saved even if nobody uses the token
		a.uptime.limitUnsaved(now.uptime, maxDowntime)
	}
	if change := a.statusChange(t.deadline, now); change != nil {
		tokens := resources.NewClient[*resources.Token](a.runtime.Registry).Status()
		err := tokens.EditUID(ctx, key, t.uid, func(token *resources.Token) { change(&token.Status) })
		if reconcile.IgnoreNotFound(err) != nil {
			// Each use of the token makes its key due, which must not bring a try for each request.
			return reconcile.Result{NotBefore: minRetryDelay}, err
		}
	}
	// All tokens are due at the same multiples of the interval, so the server wakes once for them.
	next := now.uptime.Truncate(clockInterval) + clockInterval
	if t.deadline.uptime > now.uptime {
		next = min(next, t.deadline.uptime)
	}
	return reconcile.Result{After: timeUntil(a.store, next)}, nil
}
