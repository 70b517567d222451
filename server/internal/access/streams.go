package access

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coracle/coracle/sqlstore"
)

// Stream is the right by which a watch or a proxied connection is open.
type Stream struct {
	control *Service
	caller  Caller
	right   *Attributes // nil for one who may do everything
	revoke  func(error)
}

type heldGrants struct {
	mu     sync.Mutex
	grants map[*Stream]struct{}
	// sweepBy is the uptime at which the first of their credentials expires, or zero.
	sweepBy time.Duration
	// judging has the users whose rights are being checked, each with whether a sweep has since passed them over.
	judging map[string]bool
	judges  sync.WaitGroup
}

// TrackStream has revoke called, once and with the error that a request would get, when the caller would no longer be given a right.
// It must not block. Untrack the grant when the stream has ended.
func (c *Service) TrackStream(ctx context.Context, caller Caller, right Attributes, revoke func(error)) *Stream {
	g := &Stream{control: c, caller: caller, revoke: revoke}
	if !caller.User.isMaster {
		g.right = new(right)
	}
	c.held.mu.Lock()
	if c.held.grants == nil {
		c.held.grants = map[*Stream]struct{}{}
	}
	c.held.grants[g] = struct{}{}
	isSooner := c.held.expect(g.expiry())
	c.held.mu.Unlock()
	// A sweep may have passed since the request was authorized.
	if isSooner || c.check(ctx, caller.credential) != nil || g.checkRights(ctx) != nil {
		c.rightsChanged.send()
	}
	return g
}

func (h *heldGrants) expect(expiry time.Duration) (isSooner bool) {
	before := h.sweepBy
	h.sweepBy = earlier(before, expiry)
	return h.sweepBy != before
}

// Untrack forgets the grant, and reports whether it was still held.
func (g *Stream) Untrack() (wasHeld bool) {
	held := &g.control.held
	held.mu.Lock()
	defer held.mu.Unlock()
	_, wasHeld = held.grants[g]
	if delete(held.grants, g); len(held.grants) == 0 {
		held.grants = nil // a map never shrinks
	}
	return wasHeld
}

// expiry returns the uptime at which to look at the credential again, or zero.
func (g *Stream) expiry() time.Duration {
	const farOff, clockMayJump = 100 * 365 * 24 * time.Hour, time.Minute
	credential, now := g.caller.credential, g.control.readClock()
	next := credential.deadline.uptime
	lookAt := func(date time.Time) {
		switch left := date.Sub(now.wall); {
		case left > farOff:
		case left < -time.Second: // it has passed without ending the stream, so it does not count for now
			next = earlier(next, now.uptime+clockMayJump)
		default:
			next = earlier(next, now.uptime+min(max(left, time.Millisecond), clockMayJump))
		}
	}
	if next != 0 {
		lookAt(credential.deadline.date)
	}
	for _, p := range credential.periods {
		lookAt(p.end)
	}
	return next
}

func (g *Stream) checkRights(ctx context.Context) error {
	err := g.control.authorizeAll(ctx, g.caller.credential.user, g.caller.assumed)
	if err == nil && g.right != nil {
		err = g.control.Authorize(ctx, g.caller.User, g.right)
	}
	return err
}

// endIf also ends a stream whose right cannot be told, as a new request would fail. But streams
// outlast an outage of the database: they have nothing new to show, and are checked again until it is back.
func (g *Stream) endIf(ctx context.Context, err error) {
	if errors.Is(err, sqlstore.ErrUnavailable) {
		g.control.rightsChanged.send()
	} else if err != nil && ctx.Err() == nil && g.Untrack() {
		g.revoke(err)
	}
}

// sweep judges every stream again. It then rests, so that a burst of changes costs few sweeps.
func (c *Service) sweep(ctx context.Context) (again time.Duration, _ error) {
	const rest = 200 * time.Millisecond
	c.held.mu.Lock()
	grants := slices.Collect(maps.Keys(c.held.grants))
	c.held.sweepBy = 0
	c.held.mu.Unlock()
	if len(grants) == 0 {
		return 0, nil
	}
	var next time.Duration
	byUser := map[string][]*Stream{}
	for _, g := range grants {
		if err := c.check(ctx, g.caller.credential); err != nil {
			g.endIf(ctx, err)
			continue
		}
		if next = earlier(next, g.expiry()); g.right != nil || g.caller.assumed != nil {
			name := g.caller.credential.user.Username
			byUser[name] = append(byUser[name], g)
		}
	}
	for name, own := range byUser {
		c.judgeApart(ctx, name, own)
	}
	select {
	case <-time.After(rest):
	case <-ctx.Done():
	}
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if c.held.expect(next); c.held.sweepBy != 0 {
		again = max(c.held.sweepBy-c.Store.Uptime(), time.Millisecond)
	}
	return again, nil
}

// judgeApart checks one user's rights on a goroutine of their own. Users can make their roles costly, and must hold up nobody else by that.
func (c *Service) judgeApart(ctx context.Context, user string, grants []*Stream) {
	held := &c.held
	held.mu.Lock()
	defer held.mu.Unlock()
	_, isRunning := held.judging[user]
	if held.judging[user] = isRunning; isRunning {
		return
	}
	held.judges.Go(func() {
		type question struct {
			user  *User
			right Attributes
		}
		answers := map[question]error{}
		for i := 0; i < len(grants) && ctx.Err() == nil; i++ {
			g := grants[i]
			if g.caller.assumed != nil {
				g.endIf(ctx, g.checkRights(ctx))
				continue
			}
			q := question{g.caller.User, *g.right}
			if _, isKnown := answers[q]; !isKnown {
				answers[q] = g.checkRights(ctx)
			}
			g.endIf(ctx, answers[q])
		}
		held.mu.Lock()
		defer held.mu.Unlock()
		if held.judging[user] {
			c.rightsChanged.send()
		}
		delete(held.judging, user)
	})
}
