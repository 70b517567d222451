package api

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/api/watch"
	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/wire"
)

// maxWatchTimeout keeps a huge timeout from overflowing.
const maxWatchTimeout = 10 * 365 * 24 * time.Hour

// watch parses a watch, opens it in the hub, and hands it to the transport that the client has asked for.
func (h *Handler) watch(r *request) error {
	parsed, err := r.parseWatch()
	if err != nil {
		return err
	}
	if parsed.Timeout == 0 {
		// The timeouts are spread, so that the clients do not all come back at once.
		minTimeout := min(h.MinRequestTimeout, maxWatchTimeout)
		parsed.Timeout = minTimeout + rand.N(minTimeout)
	}
	w, err := h.watches.Open(r.context(), &parsed)
	if err != nil {
		return err
	}
	if !websocket.IsWebSocketUpgrade(r.http) {
		r.writesOwnReply = true
		return w.ServeStream(r.context(), r.writer, &parsed.Client)
	}
	conn, err := h.upgrade(r)
	if err != nil {
		w.Close()
		return err
	}
	w.ServeWebSocket(r.context(), conn, &parsed.Client)
	return nil // which frees the request, its buffers and its deep stack, while the websocket goes on
}

func (r *request) parseWatch() (watch.Request, error) {
	if err := r.negotiateEvents(); err != nil {
		return watch.Request{}, err
	}
	options, err := r.parseListOptions("watch")
	if err != nil {
		return watch.Request{}, err
	}
	seconds := min(max(ptr.Deref(options.TimeoutSeconds, 0), 0), int64(maxWatchTimeout/time.Second))
	return watch.Request{
		Client:            watch.Client{Caller: r.caller, Attributes: r.attributes},
		Path:              r.http.URL.Path,
		Resource:          r.scope.Resource,
		Encoder:           r.encoder(),
		Selection:         options.selection,
		ResourceVersion:   options.revision,
		SendInitialEvents: ptr.Deref(options.SendInitialEvents, false),
		AllowBookmarks:    options.AllowWatchBookmarks,
		Timeout:           time.Duration(seconds) * time.Second,
	}, nil
}

// negotiateEvents lets the query name a view, since a browser can set no header on a websocket.
func (r *request) negotiateEvents() error {
	offer := wire.Offer{Views: []wire.View{wire.Table, wire.Metadata}, NoYAML: true, NoProtobuf: r.scope.Representation().NoProtobuf}
	switch view := wire.View(r.query.Get("as")); {
	case view == wire.Object:
		return r.negotiate(r.http.Header.Get("Accept"), offer)
	case slices.Contains(offer.Views, view):
		return r.negotiate("application/json;g=meta.k8s.io;v=v1;as="+string(view), offer)
	}
	return apierrors.NewBadRequest("as must be Table or PartialObjectMetadata")
}

// serveMultiplexer serves /watch, a websocket on which the client subscribes to many watches.
func (h *Handler) serveMultiplexer(r *request) error {
	if !websocket.IsWebSocketUpgrade(r.http) {
		return apierrors.NewBadRequest("/watch is a websocket")
	}
	multiplexer, err := h.watches.OpenMultiplexer(r.caller)
	if err != nil {
		return err
	}
	conn, err := h.upgrade(r)
	if err != nil {
		multiplexer.Close()
		return err
	}
	multiplexer.ServeWebSocket(r.context(), conn, &watch.Client{Caller: r.caller, Attributes: r.attributes})
	return nil
}

// parseSubscription takes a path that was sent on /watch through the same steps as a request to watch it.
func (h *Handler) parseSubscription(ctx context.Context, caller authn.Caller, path string) (watch.Request, error) {
	address, err := url.ParseRequestURI(path)
	if err != nil || address.Host != "" {
		return watch.Request{}, apierrors.NewBadRequest("watch takes a path with its query, such as /api/v1/nodes?labelSelector=room%3Dlab")
	}
	r := &request{http: (&http.Request{Method: http.MethodGet, URL: address}).WithContext(ctx), caller: caller}
	if r.query, err = url.ParseQuery(address.RawQuery); err != nil {
		return watch.Request{}, malformedQuery(err)
	}
	r.info = parseRequestInfo(strings.Trim(address.Path, "/"))
	if !r.info.isResourceRequest {
		return watch.Request{}, pathNotFound()
	}
	r.info.isWatchOnly = true
	r.attributes = r.info.attributes(http.MethodGet, r.query)
	if err := h.Store.Sync(ctx); err != nil {
		return watch.Request{}, err
	}
	if err := h.Access.Authorize(ctx, caller.User, &r.attributes); err != nil {
		return watch.Request{}, err
	}
	if err := h.resolveResource(r); err != nil {
		return watch.Request{}, err
	}
	if resource := r.scope.Resource; !slices.Contains(resource.Verbs(""), "watch") {
		message := resource.Plural + " cannot be watched"
		return watch.Request{}, apistatus.New(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, message)
	}
	return r.parseWatch()
}
