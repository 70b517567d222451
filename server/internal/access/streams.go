package access

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// minCheckInterval lets a burst of changes share one check of the streams.
const minCheckInterval = 200 * time.Millisecond

// Stream is an open watch, socket or proxied connection, which ends when its caller loses access.
type Stream struct {
	checker *streamChecker
	caller  authn.Caller
	right   *authz.Attributes // nil for a user who may do everything
	revoke  func(error)
}

// TrackStream has revoke called once, with the error that a new request would get, when the caller loses a right.
// revoke must not block. Call Untrack when the stream has ended.
func (s *Service) TrackStream(ctx context.Context, caller authn.Caller, right authz.Attributes, revoke func(error)) *Stream {
	c := s.streams
	stream := &Stream{checker: c, caller: caller, revoke: revoke}
	if !caller.User.IsPrivileged() {
		stream.right = new(right)
	}
	c.add(stream)
	isSooner := c.checkBy(s.NextRecheck(caller))
	// The caller may have lost access between the request's authorization and now, and no check saw the stream then.
	if isSooner || s.Recheck(ctx, caller) != nil || c.authorize(ctx, stream) != nil {
		c.queueCheck()
	}
	return stream
}

// Untrack forgets the stream, and reports whether it was still tracked.
func (s *Stream) Untrack() bool { return s.checker.remove(s) }

func (s *Stream) username() string { return s.caller.AuthenticatedUser().Username }

func (s *Stream) needsRights() bool { return s.right != nil || s.caller.Impersonated() != nil }

// streamChecker checks all open streams again after each change to the tables of authn and authz, and when a credential may expire.
type streamChecker struct {
	store         *sqlstore.Store
	authenticator *authn.Authenticator
	authorizer    *authz.Authorizer
	// credentials checks those of all streams, and then queues each user in rights.
	credentials *reconcile.Controller[reconcile.Singleton]
	rights      *reconcile.Controller[string]

	mu     sync.Mutex
	byUser map[string]sets.Set[*Stream]
	// nextExpiry is the uptime at which the first credential may expire, or zero.
	nextExpiry time.Duration
}

func newStreamChecker(rt *reconcile.Runtime, authenticator *authn.Authenticator, authorizer *authz.Authorizer) *streamChecker {
	c := &streamChecker{store: rt.Store, authenticator: authenticator, authorizer: authorizer}
	c.credentials = reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name:          "stream-credentials",
		Reconcile:     c.checkCredentials,
		Sources:       append(slices.Concat(authenticator.Sources(), authorizer.Sources()), reconcile.AtStart(reconcile.Singleton{})),
		OnEveryServer: true,
	})
	c.rights = reconcile.New(rt, reconcile.Options[string]{
		Name:          "stream-rights",
		Reconcile:     c.checkRights,
		Workers:       math.MaxInt, // users can make their own roles costly to check, which must not hold up other users
		OnEveryServer: true,
	})
	return c
}

func (c *streamChecker) queueCheck() { c.credentials.Add(reconcile.Singleton{}) }

func (c *streamChecker) add(s *Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byUser == nil {
		c.byUser = map[string]sets.Set[*Stream]{}
	}
	if c.byUser[s.username()] == nil {
		c.byUser[s.username()] = sets.New[*Stream]()
	}
	c.byUser[s.username()].Insert(s)
}

func (c *streamChecker) remove(s *Stream) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := c.byUser[s.username()]
	wasTracked := own.Has(s)
	own.Delete(s)
	if len(own) == 0 {
		delete(c.byUser, s.username())
	}
	if len(c.byUser) == 0 {
		c.byUser = nil // a map never shrinks
	}
	return wasTracked
}

// checkBy notes an uptime at which a credential may expire, and reports whether it is the first. Zero is never.
func (c *streamChecker) checkBy(uptime time.Duration) (isSooner bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isSooner = uptime != 0 && (c.nextExpiry == 0 || uptime < c.nextExpiry)
	if isSooner {
		c.nextExpiry = uptime
	}
	return isSooner
}

// beginCheck returns all streams. It resets the next expiry, which the check finds again.
func (c *streamChecker) beginCheck() (all []*Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextExpiry = 0
	for _, own := range c.byUser {
		all = append(all, own.UnsortedList()...)
	}
	return all
}

func (c *streamChecker) streamsOf(username string) []*Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byUser[username].UnsortedList()
}

// timeToNextExpiry returns zero if no credential expires.
func (c *streamChecker) timeToNextExpiry() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nextExpiry == 0 {
		return 0
	}
	return max(c.nextExpiry-c.store.Uptime(), time.Millisecond)
}

func (c *streamChecker) checkCredentials(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
	streams := c.beginCheck()
	if len(streams) == 0 {
		return reconcile.Result{}, nil
	}
	users := sets.New[string]()
	for _, s := range streams {
		if err := c.authenticator.Recheck(ctx, s.caller); err != nil {
			c.endOnError(ctx, s, err)
			continue
		}
		c.checkBy(c.authenticator.NextRecheck(s.caller))
		if s.needsRights() {
			users.Insert(s.username())
		}
	}
	for username := range users {
		c.rights.Add(username)
	}
	return reconcile.Result{After: c.timeToNextExpiry(), NotBefore: minCheckInterval}, nil
}

// checkRights authorizes one user's streams again. Streams that need the same right share a decision.
func (c *streamChecker) checkRights(ctx context.Context, username string) (reconcile.Result, error) {
	type request struct {
		user  *authn.User
		right authz.Attributes
	}
	decisions := map[request]error{}
	for _, s := range c.streamsOf(username) {
		var err error
		switch {
		case ctx.Err() != nil:
			return reconcile.Result{}, ctx.Err()
		case s.caller.Impersonated() != nil:
			err = c.authorize(ctx, s)
		case s.right != nil:
			key := request{s.caller.User, *s.right}
			if _, isDecided := decisions[key]; !isDecided {
				decisions[key] = c.authorize(ctx, s)
			}
			err = decisions[key]
		}
		// A revoked token also loses its role. The stream must then end as revoked, and not as forbidden.
		if err != nil {
			c.endOnError(ctx, s, cmp.Or(c.authenticator.Recheck(ctx, s.caller), err))
		}
	}
	return reconcile.Result{}, nil
}

func (c *streamChecker) authorize(ctx context.Context, s *Stream) error {
	if identity := s.caller.Impersonated(); identity != nil {
		if err := c.authorizer.AuthorizeImpersonation(ctx, s.caller.AuthenticatedUser(), identity); err != nil {
			return err
		}
	}
	if s.right == nil {
		return nil
	}
	return c.authorizer.Authorize(ctx, s.caller.User, s.right)
}

// endOnError also ends a stream whose access cannot be checked, as a new request would fail. But streams
// outlast an outage of the database: they have nothing new to show, and are checked again until it is back.
func (c *streamChecker) endOnError(ctx context.Context, s *Stream, err error) {
	switch {
	case errors.Is(err, sqlstore.ErrUnavailable):
		c.queueCheck()
	case ctx.Err() == nil && s.Untrack():
		s.revoke(err)
	}
}
