// Package api serves the Kubernetes API over HTTP: it parses, authenticates and authorizes a request, and runs its verb.
// Handler.route lists those steps. A Handler is safe for concurrent use, and a request belongs to the goroutine that serves it.
//
// A path is parsed once, without the catalog, into what is both authorized and served. Writes go on to the pipeline in
// package resources, and watches to the transports in package watch.
package api

import (
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/api/health"
	"github.com/coracle/coracle/server/internal/api/streams"
	"github.com/coracle/coracle/server/internal/api/watch"
	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/metrics"
	"github.com/coracle/coracle/server/internal/openapi"
	"github.com/coracle/coracle/server/internal/proxy"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// compressorBytes is about the memory that one deflate compressor takes.
const compressorBytes = 1280 << 10

// Options are a Handler's parts and limits. All are required.
type Options struct {
	Registry *resources.Registry
	Store    *sqlstore.Store
	Hub      *watchhub.Hub
	Proxy    *proxy.Proxy
	Logger   *slog.Logger
	Access   *access.Service
	Metrics  *metrics.Metrics
	// Routes are more paths, such as "metrics", without their outer slashes.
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

	// LargeBodyBytes bounds the large request bodies that are held at once, each counted at the limit on a body's size.
	LargeBodyBytes int
	// ListPageBytes is shared out among the lists in flight.
	ListPageBytes int
	// ReplyCompressionBytes bounds the compressors of replies, and WatchCompressionBytes those of websocket messages.
	ReplyCompressionBytes, WatchCompressionBytes int
}

// Handler answers every path.
type Handler struct {
	Options
	replies  *wire.Replies
	openAPI  openapi.Documents
	health   *health.Checker
	watches  *watch.Server
	upgrader websocket.Upgrader
	started  time.Time

	openWatches, openConnections *streams.Set
	listsInFlight                atomic.Int64
	// Reads and writes have a limiter each, so that writes which wait for a stalled disk hold up no reads.
	reads, writes, largeBodies *limit.Limiter
}

// New returns a handler.
func New(options Options) *Handler {
	openWatches := streams.NewSet("watches", options.MaxWatches)
	options.Metrics.CountWatches(openWatches.Len)
	h := &Handler{
		Options:         options,
		replies:         wire.NewReplies(options.StallTimeout, options.ReplyCompressionBytes/compressorBytes),
		health:          &health.Checker{Store: options.Store, Running: openWatches.Running()},
		upgrader:        newUpgrader(),
		started:         time.Now(),
		openWatches:     openWatches,
		openConnections: streams.NewSet("proxied connections", maxConnections),
		reads:           limit.NewLimiter(options.MaxRequestsInFlight, time.Second),
		writes:          limit.NewLimiter(options.MaxRequestsInFlight, time.Second),
		largeBodies:     limit.NewLimiter(max(1, options.LargeBodyBytes/resources.MaxBodyBytes), 10*time.Second),
	}
	h.watches = watch.NewServer(watch.Options{
		Hub: options.Hub, Store: options.Store, Access: options.Access, Logger: options.Logger, Streams: openWatches,
		BookmarkInterval: options.BookmarkInterval, PingInterval: options.PingInterval, StallTimeout: options.StallTimeout,
		ParseSubscription: h.parseSubscription, MaxCompressors: max(1, options.WatchCompressionBytes/compressorBytes),
	})
	return h
}

// CloseStreams ends every watch and proxied connection, and refuses new ones. It returns once they have all closed.
func (h *Handler) CloseStreams() {
	var closing sync.WaitGroup
	closing.Go(h.openWatches.Close)
	closing.Go(h.openConnections.Close)
	closing.Wait()
}

// ServeHTTP routes a request, and then sends its reply or its error.
func (h *Handler) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	r := &request{http: httpRequest, writer: w, reply: h.replies.Begin(w, httpRequest)}
	began := time.Since(h.started) // unlike time.Now, this reads only the monotonic clock
	defer h.finish(r, began)
	header := w.Header()
	header["Cache-Control"] = []string{"no-cache, private"}
	header["X-Content-Type-Options"] = []string{"nosniff"}

	if err := h.route(r); err != nil {
		if r.writesOwnReply || r.reply.Started() {
			panic(http.ErrAbortHandler) // so that a reply cut short never looks whole
		}
		h.replyError(r, err)
	}
	if r.writesOwnReply {
		return
	}
	if err := r.reply.Finish(); err != nil {
		panic(http.ErrAbortHandler)
	}
}

func (h *Handler) finish(r *request, began time.Duration) {
	h.Metrics.Requests.Observe(r.metricsTarget, r.reply.Code, time.Since(h.started)-began)
	r.reply.Slot.Release()
	r.reply.Release()
}

func (h *Handler) replyError(r *request, err error) {
	status := apistatus.FromError(err, h.Logger)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		r.writer.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	r.reply.Code = int(status.Code)
	if err := r.replyStatus(status); err != nil {
		h.Logger.Error("encoding a Status failed", "error", err)
	}
}
