// Package api serves the Kubernetes API over HTTP: routing, limits and the verbs.
package api

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/singleflight"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/dispatch"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/metrics"
	"github.com/coracle/coracle/server/internal/openapi"
	"github.com/coracle/coracle/server/internal/proxy"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// Options are a Handler's parts and limits. All are required.
type Options struct {
	Registry *resources.Registry
	Store    *sqlstore.Store
	Hub      *watchhub.Hub
	Proxy    *proxy.Proxy
	Logger   *slog.Logger
	Access   *access.Service
	Metrics  *metrics.Metrics
	// Routes are more paths, such as "metrics", that can be read.
	Routes map[string]Route
	// Dashboard serves /ui/ to anybody. Its files hold no data.
	Dashboard http.Handler
	// AllowedOrigins are results of ParseOrigin.
	AllowedOrigins []string

	MinRequestTimeout   time.Duration
	BookmarkInterval    time.Duration
	PingInterval        time.Duration
	StallTimeout        time.Duration
	MaxRequestsInFlight int
	MaxWatches          int
}

// Route serves a path that is no resource's.
type Route struct {
	http.Handler
	// ReadsEverything keeps it for those who may do anything, whatever a role says of its path.
	ReadsEverything bool
	// One of these takes the Handler's place in a route that must know who calls.
	Action Action
	Socket Socket
	// Readmit, if set, is asked about a caller whose credential is not valid. It returns the refusal, or nil if it has made that valid.
	Readmit func(*http.Request) error
}

// Handler answers every route.
type Handler struct {
	Options
	replies              *wire.Replies
	openAPI              openapi.Documents
	watches, connections *streamSet
	upgrader             websocket.Upgrader
	paging               atomic.Int64 // the lists in flight
	compressors          chan struct{}
	senders              dispatch.Dispatcher
	probing              singleflight.Group
	started              time.Time
	// Reads and writes have a gate each, so that a stalled disk leaves reads alone.
	reads, writes, largeBodies *limit.Gate
}

// New returns a handler.
func New(options Options) *Handler {
	h := &Handler{
		Options:     options,
		started:     time.Now(),
		replies:     wire.NewReplies(options.StallTimeout),
		watches:     newStreamSet("watches", options.MaxWatches),
		connections: newStreamSet("proxied connections", maxConnections),
		compressors: make(chan struct{}, maxCompressors),
		upgrader:    newUpgrader(),
		reads:       limit.NewGate(options.MaxRequestsInFlight, time.Second),
		writes:      limit.NewGate(options.MaxRequestsInFlight, time.Second),
		largeBodies: limit.NewGate(maxLargeBodies, 10*time.Second),
	}
	h.Metrics.CountWatches(func() int {
		h.watches.mu.Lock()
		defer h.watches.mu.Unlock()
		return h.watches.open
	})
	return h
}

// exchange is one request and its reply.
type exchange struct {
	writer  http.ResponseWriter
	request *http.Request
	query   url.Values
	caller  authn.Caller
	reply   *wire.Reply
	format  wire.Format
	target  metrics.Target
	gate    *limit.Gate // the last that it entered
	// streamed is set by a watch or a proxy, which answers by itself.
	streamed bool
	warnings []string
}

func (x *exchange) context() context.Context { return x.request.Context() }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{writer: w, request: r, reply: h.replies.Begin(w, r)}
	began := time.Since(h.started) // unlike time.Now, this reads only the monotonic clock
	defer h.finish(x, began)
	header := w.Header()
	header["Cache-Control"] = []string{"no-cache, private"}
	header["X-Content-Type-Options"] = []string{"nosniff"}

	err := h.routeSafely(x)
	if err != nil && (x.streamed || x.reply.Started()) {
		panic(http.ErrAbortHandler) // so that a reply cut short never looks whole
	}
	if err != nil {
		h.fail(x, err)
	}
	if !x.streamed && x.reply.Finish() != nil {
		panic(http.ErrAbortHandler)
	}
}

func (h *Handler) finish(x *exchange, began time.Duration) {
	h.Metrics.Requests.Observe(x.target, x.reply.Code, time.Since(h.started)-began)
	x.reply.Place.Leave()
	x.reply.Release()
}

func (h *Handler) routeSafely(x *exchange) (err error) {
	defer h.survive(&err, slog.String("path", x.request.URL.Path))
	return h.route(x)
}

// survive is deferred, and turns a panic into an error.
func (h *Handler) survive(err *error, where slog.Attr) {
	if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // a panic's value, by which a proxy breaks off
		*err = http.ErrAbortHandler
	} else if cause != nil {
		h.Logger.Error("panic", where, "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("panic: %v", cause)
	}
}

// enter takes the request's place at a gate, and gives up any that it had.
func (x *exchange) enter(gate *limit.Gate) error {
	x.Yield()
	x.gate = gate
	return x.Resume(x.context())
}

// Yield and Resume make an exchange a resources.Yielder.
func (x *exchange) Yield() {
	x.reply.Place.Leave()
	x.reply.Place = nil
}

func (x *exchange) Resume(ctx context.Context) (err error) {
	x.reply.Place, err = x.gate.Enter(ctx)
	return err
}

// negotiateReply is for a request that is answered with one body.
func (x *exchange) negotiateReply(offer wire.Offer) error {
	err := x.negotiate(x.request.Header.Get("Accept"), offer)
	x.reply.ContentType = x.format.ContentType()
	return err
}

// negotiate settles the format of what is sent, and of any error from here on.
func (x *exchange) negotiate(accept string, offer wire.Offer) (err error) {
	if x.format, err = wire.Negotiate(accept, offer); err != nil {
		return err
	}
	x.format.Indent = x.wantsIndent()
	if x.format.View == wire.Table {
		x.format.IncludeObject, err = parseIncludeObject(x.query)
	}
	return err
}

// wantsIndent is true by default for the tools that people read replies in.
func (x *exchange) wantsIndent() bool {
	if text := x.query.Get("pretty"); text != "" {
		pretty, _ := strconv.ParseBool(text)
		return pretty
	}
	agent := x.request.UserAgent()
	return strings.HasPrefix(agent, "curl") || strings.HasPrefix(agent, "Wget") || strings.HasPrefix(agent, "Mozilla")
}
