// Package watch sends watch events to clients, over three transports: the body of an HTTP reply, a websocket for one watch,
// and the multiplexed websocket at /watch. Package api parses and authorizes a watch, opens it with Server.Open, and hands it to
// one of them. A Server is safe for concurrent use, and a Watch is run by one goroutine at a time.
//
// One function, Watch.step, serves every transport. An event is encoded once for each format, and for websockets framed once,
// and all watchers share the result.
//
// A websocket costs little memory. After the upgrade its HTTP handler returns, and it keeps one small goroutine to read and no
// write buffer. A few goroutines that all websockets share do the sending; see package dispatch. Compression keeps no state
// between messages, so a socket holds no compressor, and a compressed frame can be shared too.
//
// On /watch, the subscriptions that have events take turns of about 16 KiB, and the kernel is told to queue no more than that
// unsent. So a large subscription does not delay a small one, even on a slow link.
package watch

import (
	"context"
	"log/slog"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/api/streams"
	"github.com/coracle/coracle/server/internal/dispatch"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// Options are a Server's parts and limits. All are required.
type Options struct {
	Hub    *watchhub.Hub
	Store  *sqlstore.Store
	Access *access.Service
	Logger *slog.Logger
	// Streams counts the open watches, and ends them when the server stops.
	Streams *streams.Set
	// ParseSubscription parses and authorizes the path, with its query, that a client sends on a multiplexed websocket.
	ParseSubscription func(ctx context.Context, caller authn.Caller, path string) (Request, error)

	BookmarkInterval time.Duration
	PingInterval     time.Duration
	StallTimeout     time.Duration
	// MaxCompressors bounds the messages being compressed, each of which takes over a megabyte meanwhile.
	MaxCompressors int
}

// Server holds what all watches share.
type Server struct {
	options     Options
	compressors chan struct{}
	senders     dispatch.Dispatcher
}

// NewServer returns a server, which runs nothing until a watch is open.
func NewServer(options Options) *Server {
	return &Server{options: options, compressors: make(chan struct{}, options.MaxCompressors)}
}

// Client is who watches, and what that was authorized as. A watch ends once the authorization no longer holds.
type Client struct {
	Caller     authn.Caller
	Attributes authz.Attributes
}

// Request is a watch that has been parsed and authorized.
type Request struct {
	Client Client
	// Path is that of the URL, for the log.
	Path     string
	Resource *resources.Resource
	Encoder  wire.Encoder

	Selection         sqlstore.Selection
	ResourceVersion   int64
	SendInitialEvents bool
	AllowBookmarks    bool
	// Timeout ends the watch. Zero sets no limit.
	Timeout time.Duration
}

// Conn is a websocket whose handshake is done.
type Conn struct {
	*websocket.Conn
	// Compresses says that the handshake agreed on compression.
	Compresses bool
}

// sendTimeout allows a large event the time that a poor link needs for it.
func (s *Server) sendTimeout(size int) time.Duration {
	const bytesPerTimeout = 128 << 10
	return s.options.StallTimeout * time.Duration(1+size/bytesPerTimeout)
}
