package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/metrics"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
)

// route takes a request through every step up to its verb. Only a browser's preflight and the public paths come before authorization.
func (h *Handler) route(r *request) (err error) {
	defer apistatus.RecoverPanic(&err, h.Logger, r.http.URL.Path)
	if isPreflight, err := h.applyCORS(r); isPreflight {
		return err
	}
	path := strings.Trim(r.http.URL.Path, "/")
	if isPublic, err := h.servePublic(r, path); isPublic {
		return err
	}
	// A token, a role or a definition may have been changed through another server a moment ago.
	if err := h.Store.Sync(r.context()); err != nil {
		return err
	}
	extra, isExtra := h.Routes[path]
	if err := h.authenticateFor(r, &extra); err != nil {
		return err
	}
	r.parse(path, &extra)
	if err := h.Access.Authorize(r.context(), r.caller.User, &r.attributes); err != nil {
		return err
	}

	switch {
	case isExtra:
		return h.serveRoute(r, &extra)
	case path == "watch":
		return h.serveMultiplexer(r)
	case !r.info.isResourceRequest:
		return h.serveDescription(r, path)
	}

	verb, err := h.resolveVerb(r)
	if err != nil {
		return err
	}
	switch resource, subresource := r.scope.Resource, r.scope.Subresource; {
	case verb == "connect":
		return h.connect(r)
	case verb == "watch":
		return h.watch(r)
	case verb == "get":
		return h.runRead(r, []wire.View{wire.Table, wire.Metadata}, h.get)
	case verb == "list":
		return h.runRead(r, []wire.View{wire.Table, wire.MetadataList}, h.list)
	case verb == "delete":
		return h.runWrite(r, []wire.View{wire.Table, wire.Metadata}, h.delete)
	case verb == "deletecollection":
		return h.runWrite(r, []wire.View{wire.Table, wire.MetadataList}, h.deleteCollection)
	case resource.IsReview(subresource):
		return h.runRead(r, nil, h.review)
	case resource.IsAction(subresource):
		return h.runWrite(r, []wire.View{wire.Table, wire.Metadata}, h.action)
	case verb == "create":
		return h.runWrite(r, []wire.View{wire.Table, wire.Metadata}, h.create)
	case verb == "update":
		return h.runWrite(r, []wire.View{wire.Table, wire.Metadata}, h.update)
	default:
		return h.runWrite(r, []wire.View{wire.Table, wire.Metadata}, h.patch)
	}
}

// parse reads the path and the query, and works out the attributes to authorize. The route is the zero Route for most paths.
func (r *request) parse(path string, route *Route) {
	if raw := r.http.URL.RawQuery; raw != "" {
		r.query, r.queryErr = url.ParseQuery(raw)
	}
	r.info = parseRequestInfo(path)
	switch {
	case route.ReadsEverything:
		r.attributes = authz.Everything()
	case r.info.isResourceRequest:
		r.attributes = r.info.attributes(r.http.Method, r.query)
	default:
		r.attributes = authz.Attributes{Verb: strings.ToLower(r.http.Method), IsPath: true, Path: "/" + path}
	}
}

// resolveResource finds the resource in the catalog, and puts it and the names from the path in the request's scope.
func (h *Handler) resolveResource(r *request) (err error) {
	r.scope.Namespace, r.scope.Name, r.scope.Subresource = r.info.namespace, r.info.name, r.info.subresource
	if r.scope.Resource, err = h.Registry.Resolve(r.context(), r.info.resource); err != nil {
		return err
	}
	return r.info.checkAgainst(r.scope.Resource)
}

// resolveVerb completes the request's scope, and returns a verb that the resource has, or "connect".
func (h *Handler) resolveVerb(r *request) (string, error) {
	if err := h.resolveResource(r); err != nil {
		return "", err
	}
	resource, subresource := r.scope.Resource, r.scope.Subresource
	// Skipping a parameter that does not parse could turn a delete by selector into a delete of everything.
	if r.queryErr != nil && !resource.TakesPath(subresource) {
		return "", malformedQuery(r.queryErr)
	}
	r.scope.User = &r.caller.User.UserInfo
	r.scope.Warn = r.warn
	if resource.Deprecation != "" {
		r.warn(resource.Deprecation)
	}
	if resource.IsConnect(subresource) {
		r.metricsTarget = metrics.TargetOf(resource, subresource, "connect")
		return "connect", nil
	}
	verb := r.attributes.Verb
	if !r.methodFitsPath() {
		verb = ""
	}
	r.metricsTarget = metrics.TargetOf(resource, subresource, verb)
	if !slices.Contains(resource.Verbs(subresource), verb) {
		return "", r.methodNotAllowed()
	}
	return verb, nil
}

// methodFitsPath is false for a method that means nothing at its path, such as a PUT to a collection.
func (r *request) methodFitsPath() bool {
	isGet, isCollection := r.http.Method == http.MethodGet, r.info.name == ""
	if r.scope.Resource.Namespaced && r.info.namespace == "" && !isGet {
		return false
	}
	switch r.attributes.Verb {
	case "get", "list", "watch":
		return isGet
	case "create":
		return isCollection || r.info.subresource != ""
	case "update", "patch":
		return !isCollection
	}
	return true
}

// runRead runs a verb that stores nothing. The views are those that its reply can have.
func (h *Handler) runRead(r *request, views []wire.View, verb func(*request) error) error {
	if err := r.beginVerb(views, h.reads); err != nil {
		return err
	}
	return verb(r)
}

// runWrite runs a verb that writes to the store.
func (h *Handler) runWrite(r *request, views []wire.View, verb func(*request) error) error {
	if isInMemory := h.storeOf(r) != h.Store; isInMemory {
		return h.runRead(r, views, verb) // so that a stalled disk holds up no write to memory
	}
	if err := r.beginVerb(views, h.writes); err != nil {
		return err
	}
	if !h.Store.IsShared() {
		return verb(r)
	}
	// If the database goes away between two writes of one request, the client must not be told that nothing was written.
	return sqlstore.AllOrUnknown(r.context(), func(ctx context.Context) error {
		r.http = r.http.WithContext(ctx)
		return verb(r)
	})
}

// beginVerb negotiates the format of the reply, and takes a slot among the requests in flight.
func (r *request) beginVerb(views []wire.View, limiter *limit.Limiter) error {
	if err := r.negotiateReply(wire.Offer{Views: views, NoProtobuf: r.scope.Representation().NoProtobuf}); err != nil {
		return err
	}
	r.scope.Yielder = r
	return r.acquireSlot(limiter)
}

func (h *Handler) storeOf(r *request) *sqlstore.Store {
	return h.Store.For(r.scope.Resource.StoredAs())
}

func malformedQuery(err error) error {
	return apierrors.NewBadRequest("the query cannot be parsed: " + err.Error())
}
