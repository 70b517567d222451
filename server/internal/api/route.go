package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/metrics"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
)

// route lets nothing but the probes, the version, the dashboard's files and a browser's preflight past the authorization in its middle.
func (h *Handler) route(x *exchange) error {
	if isPreflight, err := h.serveCORS(x); isPreflight {
		return err
	}
	path := strings.Trim(x.request.URL.Path, "/")
	switch path {
	case "readyz", "livez", "healthz":
		return h.serveHealth(x, path)
	case "version":
		return serveVersion(x)
	}
	if name, isCheck := checkAt(path); isCheck {
		return h.serveCheck(x, name)
	}
	if path == "ui" || strings.HasPrefix(path, "ui/") {
		return serveRoute(x, Route{Handler: h.Dashboard})
	}
	// A token, a role or a definition may have been changed through another server a moment ago.
	if err := h.Store.Sync(x.context()); err != nil {
		return err
	}
	route, isRoute := h.Routes[path]
	if err := h.identifyFor(x, route); err != nil {
		return err
	}
	c, parts := &call{exchange: x}, strings.Split(path, "/")
	if raw := x.request.URL.RawQuery; raw != "" {
		x.query, c.badQuery = url.ParseQuery(raw)
	}
	if isResource := c.parse(parts); route.ReadsEverything {
		c.right = authz.Everything()
	} else if !isResource {
		c.right = authz.Attributes{Verb: strings.ToLower(x.request.Method), IsPath: true, Path: "/" + path}
	}
	if err := h.Access.Authorize(x.context(), x.caller.User, &c.right); err != nil {
		return err
	}
	switch {
	case route.Action != nil:
		return h.serveAction(x, route.Action)
	case route.Socket != nil:
		return h.serveSocket(x, route.Socket)
	case isRoute:
		ctx, cancel := context.WithCancel(x.context())
		defer cancel()
		defer h.Access.TrackStream(ctx, x.caller, c.right, func(error) { cancel() }).Untrack() // an export can take long
		x.request = x.request.WithContext(ctx)
		return serveRoute(x, route)
	case path == "watch":
		return h.serveMultiplex(c)
	case c.right.IsPath:
		return h.serveDescription(x, parts)
	}
	return h.serveResource(c)
}

func serveRoute(x *exchange, route Route) error {
	if err := checkReadOnly(x); err != nil {
		return err
	}
	x.streamed = true
	route.ServeHTTP(x.writer, x.request)
	return nil
}

func (h *Handler) serveResource(c *call) error {
	x := c.exchange
	if err := c.locate(h.Registry); err != nil {
		return err
	}
	// Skipping a parameter that does not parse could turn a delete by selector into a delete of everything.
	if c.badQuery != nil && !c.Resource.TakesPath(c.Subresource) {
		return apierrors.NewBadRequest("the query cannot be parsed: " + c.badQuery.Error())
	}
	c.Warn, c.User = x.warn, &x.caller.User.UserInfo
	if c.Resource.Deprecation != "" {
		x.warn(c.Resource.Deprecation)
	}
	if c.Resource.Connects(c.Subresource) {
		x.target = metrics.TargetOf(c.Resource, c.Subresource, "connect")
		return h.serveConnection(c)
	}
	verb := c.servedVerb()
	x.target = metrics.TargetOf(c.Resource, c.Subresource, verb)
	if !slices.Contains(c.Resource.Verbs(c.Subresource), verb) {
		return methodNotAllowed(x)
	}

	gate, views, serve := h.writes, []wire.View{wire.Table, wire.Metadata}, h.serveWrite
	if h.storeOf(c) != h.Store {
		gate = h.reads // a stalled disk holds up no write to memory
	}
	switch {
	case verb == "watch":
		return h.serveWatch(c)
	case verb == "get":
		gate, serve = h.reads, h.serveGet
	case verb == "list":
		gate, views[1], serve = h.reads, wire.MetadataList, h.serveList
	case verb == "delete":
		serve = h.serveDelete
	case verb == "deletecollection":
		views[1], serve = wire.MetadataList, h.serveDeleteCollection
	case c.Resource.Answers(c.Subresource):
		gate, views, serve = h.reads, nil, h.serveQuestion
	}
	if err := x.negotiateReply(wire.Offer{Views: views, NoProtobuf: c.Representation().NoProtobuf}); err != nil {
		return err
	}
	if err := x.enter(gate); err != nil {
		return err
	}
	if c.Yielder = x; gate == h.reads || !h.Store.IsShared() {
		return serve(c)
	}
	return sqlstore.AllOrUnknown(x.context(), func(ctx context.Context) error {
		x.request = x.request.WithContext(ctx)
		return serve(c)
	})
}

func noSuchRoute() error {
	return newStatusError(http.StatusNotFound, metav1.StatusReasonNotFound, "nothing is served at this path")
}

func methodNotAllowed(x *exchange) error {
	return newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
		fmt.Sprintf("%.20s is not allowed at this path", x.request.Method))
}
