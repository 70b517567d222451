package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/api/health"
	"github.com/coracle/coracle/server/internal/release"
)

// Route serves a path that is not a resource's. Exactly one of Handler, Action and Socket is set.
type Route struct {
	// Handler serves GET and HEAD.
	http.Handler
	Action Action
	Socket Socket
	// ReadsEverything restricts the route to callers who may do anything, whatever a role says of its path.
	ReadsEverything bool
	// Readmit, if set, is called for a credential that is not valid. It returns nil if it has made the credential valid.
	Readmit func(*http.Request) error
}

// Action answers a POST with a status code and JSON. An error is sent as a Status.
type Action func(ctx context.Context, caller authn.Caller, body []byte) (code int, reply []byte, err error)

// Socket refuses a caller, or returns the function that takes over the websocket after the upgrade.
type Socket func(caller authn.Caller, r *http.Request) (takeOver func(*websocket.Conn), err error)

// servePublic serves the paths that need no credentials: the probes, the version and the dashboard's files.
func (h *Handler) servePublic(r *request, path string) (isPublic bool, err error) {
	switch {
	case health.Serves(path):
		return true, h.serveHealth(r, path)
	case path == "version":
		return true, serveVersion(r)
	case path == "ui" || strings.HasPrefix(path, "ui/"):
		return true, serveHandler(r, h.Dashboard)
	}
	return false, nil
}

func (h *Handler) serveHealth(r *request, path string) error {
	if err := r.checkReadOnly(); err != nil {
		return err
	}
	code, text := h.health.Report(health.Request{Path: path, Query: r.http.URL.Query(), MayReadEverything: func() bool {
		everything := authz.Everything()
		return h.authenticate(r) == nil && h.Access.Authorize(r.context(), r.caller.User, &everything) == nil
	}})
	r.reply.Code = code
	r.replyBytes("text/plain; charset=utf-8", text)
	return nil
}

func serveVersion(r *request) error {
	if err := r.checkReadOnly(); err != nil {
		return err
	}
	text, err := json.MarshalIndent(release.Info(), "", "  ")
	r.replyBytes(runtime.ContentTypeJSON, text)
	return err
}

// serveRoute serves one of Options.Routes to a caller who is authorized for it.
func (h *Handler) serveRoute(r *request, route *Route) error {
	switch {
	case route.Action != nil:
		return h.serveAction(r, route.Action)
	case route.Socket != nil:
		return h.serveSocket(r, route.Socket)
	}
	// An export can take long, so it ends if the caller's authorization does.
	ctx, cancel := context.WithCancel(r.context())
	defer cancel()
	defer h.Access.TrackStream(ctx, r.caller, r.attributes, func(error) { cancel() }).Untrack()
	r.http = r.http.WithContext(ctx)
	return serveHandler(r, route.Handler)
}

func serveHandler(r *request, handler http.Handler) error {
	if err := r.checkReadOnly(); err != nil {
		return err
	}
	r.writesOwnReply = true
	handler.ServeHTTP(r.writer, r.http)
	return nil
}

func (h *Handler) serveAction(r *request, action Action) error {
	if r.http.Method != http.MethodPost {
		return r.methodNotAllowed()
	}
	if err := r.acquireSlot(h.writes); err != nil {
		return err
	}
	body, err := h.readBody(r)
	if err != nil {
		return err
	}
	code, reply, err := action(r.context(), r.caller, body.Data)
	if err != nil {
		return err
	}
	r.reply.Code = code
	r.replyBytes(runtime.ContentTypeJSON, reply)
	return nil
}

func (h *Handler) serveSocket(r *request, accept Socket) error {
	takeOver, err := accept(r.caller, r.http)
	if err != nil {
		return err
	}
	conn, err := h.upgrade(r)
	if err != nil {
		return err
	}
	takeOver(conn.Conn)
	return nil
}
