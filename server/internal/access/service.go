// Package access joins authentication (package authn) and authorization (package authz) into the one service that the API uses.
// It adds what needs both: impersonation, the review APIs, and ending the open streams of callers who have lost their access.
//
// Make a Service with New, and run it. For each request call Authenticate, Impersonate and Authorize, in that order.
// For a request that stays open, also call TrackStream. A Service is safe for concurrent use.
package access

import (
	"context"
	"net/http"
	"time"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// Service authenticates and authorizes.
type Service struct {
	*authn.Authenticator
	*authz.Authorizer
	now     func() time.Time
	streams *streamChecker
}

// New returns a service. Streams are ended, and expiries saved, only while Run runs.
func New(options authn.Options) *Service {
	rt := options.Runtime
	authenticator := authn.New(options)
	authorizer := authz.New(rt.Registry, authenticator)
	return &Service{
		Authenticator: authenticator, Authorizer: authorizer, now: rt.Now, streams: newStreamChecker(rt, authenticator, authorizer),
	}
}

// Run runs the service's controllers until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	return reconcile.Group{s.Authenticator, s.streams.credentials, s.streams.rights}.Run(ctx)
}

// SetAdminToken replaces the administrator's token, and ends the streams that the old one opened.
func (s *Service) SetAdminToken(token []byte) {
	s.Authenticator.SetAdminToken(token)
	s.streams.queueCheck()
}

// Impersonate returns the caller acting as the identity in the Impersonate headers, if there are any and it may.
// On an error it returns the caller unchanged.
func (s *Service) Impersonate(ctx context.Context, caller authn.Caller, header http.Header) (authn.Caller, error) {
	identity, err := authn.ParseImpersonation(header)
	if err != nil || identity == nil {
		return caller, err
	}
	if err := s.AuthorizeImpersonation(ctx, caller.User, identity); err != nil {
		return caller, err
	}
	return caller.As(identity), nil
}
