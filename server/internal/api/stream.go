package api

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
)

// stream is one of the open watches, or a socket that carries several.
type stream struct {
	handler *Handler
	user    *authn.User
	// ctx ends at its timeout, when the server stops or is cut off from its database, when it is revoked,
	// and through cancel when the client has gone.
	ctx     context.Context
	cancel  context.CancelFunc
	grant   *access.Stream
	revoked atomic.Pointer[error]
	// stopAwaitingCutOff is nil on SQLite.
	stopAwaitingCutOff func() bool
}

// begin takes a timeout of zero as none.
func (s *stream) begin(parent context.Context, h *Handler, user *authn.User, timeout time.Duration) error {
	if err := h.watches.add(user); err != nil {
		return err
	}
	if s.handler, s.user = h, user; timeout == 0 {
		s.ctx, s.cancel = context.WithCancel(parent)
	} else {
		s.ctx, s.cancel = context.WithTimeout(parent, timeout)
	}
	if h.Store.IsShared() {
		s.stopAwaitingCutOff = context.AfterFunc(h.Store.WhileInContact(), s.cancel)
	}
	return nil
}

// hold ends the stream once the caller has lost the right to it. If the client does not take that news, cut is called.
func (s *stream) hold(c *call, cut func()) {
	s.grant = s.handler.Access.TrackStream(c.context(), c.caller, c.right, func(cause error) {
		s.revoked.Store(&cause)
		s.cancel()
		time.AfterFunc(watchCloseGrace, cut)
	})
}

func (s *stream) end() {
	if s.cancel(); s.grant != nil {
		s.grant.Untrack()
	}
	if s.stopAwaitingCutOff != nil {
		s.stopAwaitingCutOff()
	}
	s.handler.watches.remove(s.user)
}
