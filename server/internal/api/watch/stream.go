package watch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/api/streams"
)

// stream is the lifetime of a watch, or of a multiplexed socket. Each counts against the limit on open watches.
type stream struct {
	server *Server
	user   *authn.User
	// ctx ends at the timeout, when the server stops or loses its database, when the authorization is revoked,
	// and through cancel when the client has gone.
	ctx     context.Context
	cancel  context.CancelFunc
	tracked *access.Stream
	revoked atomic.Pointer[error]
	// stopFollowingDatabase is nil on SQLite.
	stopFollowingDatabase func() bool
}

// begin counts the stream, or refuses it. A timeout of zero sets no limit.
func (s *stream) begin(parent context.Context, server *Server, user *authn.User, timeout time.Duration) error {
	if err := server.options.Streams.Add(user); err != nil {
		return err
	}
	s.server = server
	s.user = user
	if timeout == 0 {
		s.ctx, s.cancel = context.WithCancel(parent)
	} else {
		s.ctx, s.cancel = context.WithTimeout(parent, timeout)
	}
	if store := server.options.Store; store.IsShared() {
		s.stopFollowingDatabase = context.AfterFunc(store.Cluster().WhileConnected(), s.cancel)
	}
	return nil
}

// endOnRevocation ends the stream once the client is no longer authorized.
// After a grace period for the ERROR event it calls abort, in case the client has stopped reading.
func (s *stream) endOnRevocation(ctx context.Context, client *Client, abort func()) {
	s.tracked = s.server.options.Access.TrackStream(ctx, client.Caller, client.Attributes, func(cause error) {
		s.revoked.Store(&cause)
		s.cancel()
		time.AfterFunc(streams.CloseGrace, abort)
	})
}

func (s *stream) end() {
	s.cancel()
	if s.tracked != nil {
		s.tracked.Untrack()
	}
	if s.stopFollowingDatabase != nil {
		s.stopFollowingDatabase()
	}
	s.server.options.Streams.Remove(s.user)
}
