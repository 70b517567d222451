package access

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Grant is the right by which a watch or a proxied connection is open.
type Grant struct {
	control *Control
	caller  Caller
	right   *Attributes // nil for one who may do everything
	revoke  func(error)
}

type heldGrants struct {
	mu     sync.Mutex
	grants map[*Grant]struct{}
	// sweepBy is the uptime at which the first of their credentials expires, or zero.
	sweepBy time.Duration
}

// Hold has revoke called, once and with ErrUnknown or a Forbidden Status, when the caller would no longer be given a right.
// It must not block. Release the grant when the stream has ended.
func (c *Control) Hold(ctx context.Context, caller Caller, right Attributes, revoke func(error)) *Grant {
	g := &Grant{control: c, caller: caller, revoke: revoke}
	if !caller.User.isMaster {
		g.right = new(right)
	}
	c.held.mu.Lock()
	if c.held.grants == nil {
		c.held.grants = map[*Grant]struct{}{}
	}
	c.held.grants[g] = struct{}{}
	isSooner := c.held.expect(g.expiry())
	c.held.mu.Unlock()
	// A sweep may have passed since the request was authorized.
	if isSooner || g.recheck(ctx) != nil {
		c.rightsChanged.send()
	}
	return g
}

func (h *heldGrants) expect(expiry time.Duration) (isSooner bool) {
	before := h.sweepBy
	h.sweepBy = earlier(before, expiry)
	return h.sweepBy != before
}

// Release forgets the grant, and reports whether it was still held.
func (g *Grant) Release() (wasHeld bool) {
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
func (g *Grant) expiry() time.Duration {
	const farOff, clockMayJump = 100 * 365 * 24 * time.Hour, time.Hour
	credential := g.caller.credential
	if left := credential.notAfter.Sub(g.control.Now()); !credential.notAfter.IsZero() && left < farOff {
		return g.control.Store.Uptime() + min(max(left, time.Millisecond), clockMayJump)
	}
	return credential.expiresAt
}

func (g *Grant) recheck(ctx context.Context) error {
	c, credential := g.control, g.caller.credential
	err := c.check(ctx, credential)
	if err == nil {
		err = c.authorizeAll(ctx, credential.user, g.caller.assumed)
	}
	if err == nil && g.right != nil {
		err = c.Authorize(ctx, g.caller.User, g.right)
	}
	return err
}

// sweep judges every stream again. It then rests, so that a burst of changes costs few sweeps.
func (c *Control) sweep(ctx context.Context) (again time.Duration, failure error) {
	const rest = 200 * time.Millisecond
	c.held.mu.Lock()
	grants := slices.Collect(maps.Keys(c.held.grants))
	c.held.sweepBy = 0
	c.held.mu.Unlock()
	if len(grants) == 0 {
		return 0, nil
	}
	var next time.Duration
	for _, g := range grants {
		switch err := g.recheck(ctx); {
		case err == nil:
			next = earlier(next, g.expiry())
		case !errors.Is(err, ErrUnknown) && !apierrors.IsForbidden(err):
			failure = err
		case g.Release():
			g.revoke(err)
		}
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
	return again, failure
}
