package api

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/metrics"
	"github.com/coracle/coracle/server/internal/wire"
)

func (h *Handler) route(x *exchange) error {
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
	if !h.Authenticate(bearerToken(x.request)) {
		x.writer.Header().Set("WWW-Authenticate", "Bearer")
		return apierrors.NewUnauthorized("Unauthorized")
	}
	var badQuery error
	if raw := x.request.URL.RawQuery; raw != "" {
		x.query, badQuery = url.ParseQuery(raw)
	}
	if route := h.Routes[path]; route != nil {
		if err := checkReadOnly(x); err != nil {
			return err
		}
		x.streamed = true
		route.ServeHTTP(x.writer, x.request)
		return nil
	}
	switch parts := strings.Split(path, "/"); {
	case parts[0] == "api" && len(parts) > 2:
		return h.serveResource(schema.GroupVersion{Version: parts[1]}, parts[2:], &call{exchange: x, segments: len(parts), badQuery: badQuery})
	case parts[0] == "apis" && len(parts) > 3 && parts[1] != "":
		return h.serveResource(schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:], &call{exchange: x, segments: len(parts), badQuery: badQuery})
	default:
		return h.serveDescription(x, parts)
	}
}

// call is a request to a resource.
type call struct {
	*exchange
	resources.Request
	// segments is how many the path has up to the end of the subresource's name.
	segments int
	badQuery error
}

func (c *call) encoder() wire.Encoder { return wire.Encoder{Format: c.format, Form: c.Form()} }

func (h *Handler) serveResource(version schema.GroupVersion, parts []string, c *call) error {
	x := c.exchange
	underWatchPrefix := parts[0] == "watch"
	if underWatchPrefix {
		parts = parts[1:]
	}
	if err := c.locate(h.Catalog, version, parts); err != nil {
		return err
	}
	// Skipping a parameter that does not parse could turn a delete by selector into a delete of everything.
	if c.badQuery != nil && !c.Resource.TakesPath(c.Subresource) {
		return apierrors.NewBadRequest("the query cannot be parsed: " + c.badQuery.Error())
	}
	c.Warn = x.warn
	if c.Resource.Deprecation != "" {
		x.warn(c.Resource.Deprecation)
	}
	verb := c.verb()
	switch {
	case underWatchPrefix && c.Subresource != "":
		return noSuchRoute()
	case c.Resource.Connects(c.Subresource):
		x.target = metrics.TargetOf(c.Resource, c.Subresource, "connect")
		return h.serveConnection(c)
	case underWatchPrefix && x.request.Method != http.MethodGet:
		verb = ""
	case underWatchPrefix:
		verb = "watch"
	}
	x.target = metrics.TargetOf(c.Resource, c.Subresource, verb)
	if !slices.Contains(c.Resource.Verbs(c.Subresource), verb) {
		return methodNotAllowed(x)
	}

	gate, view, serve := h.writes, wire.Metadata, h.serveWrite
	if h.storeOf(c) != h.Store {
		gate = h.reads // a stalled disk holds up no write to memory
	}
	switch verb {
	case "watch":
		return h.serveWatch(c)
	case "get":
		gate, serve = h.reads, h.serveGet
	case "list":
		gate, view, serve = h.reads, wire.MetadataList, h.serveList
	case "delete":
		serve = h.serveDelete
	case "deletecollection":
		view, serve = wire.MetadataList, h.serveDeleteCollection
	}
	if err := x.negotiate(wire.Offer{Views: []wire.View{wire.Table, view}, NoProtobuf: c.Form().NoProtobuf}); err != nil {
		return err
	}
	if err := x.enter(gate); err != nil {
		return err
	}
	return serve(c)
}

// locate reads a path of the form [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE[/PATH]]].
func (c *call) locate(catalog *resources.Catalog, version schema.GroupVersion, parts []string) error {
	if len(parts) == 0 {
		return noSuchRoute()
	}
	// namespaces/NAME/status is a subresource of the namespace, not a resource in it.
	if len(parts) > 2 && parts[0] == "namespaces" && parts[1] != "" && catalog.Lookup(version.WithResource(parts[2])) != nil {
		c.Namespace, parts = parts[1], parts[2:]
	}
	c.Resource = catalog.Lookup(version.WithResource(parts[0]))
	if c.Resource != nil && len(parts) > 3 && c.Resource.TakesPath(parts[2]) {
		c.segments, parts = c.segments-len(parts[3:]), parts[:3]
	}
	if len(parts) > 1 {
		c.Name, c.Subresource = parts[1], strings.Join(parts[2:], "/")
	}
	switch {
	case c.Resource == nil, slices.Contains(parts, ""), c.Resource.Verbs(c.Subresource) == nil:
		return noSuchRoute()
	case !c.Resource.Namespaced && c.Namespace != "", c.Resource.Namespaced && c.Namespace == "" && c.Name != "":
		return noSuchRoute()
	}
	if problems := content.IsPathSegmentName(c.Name); len(problems) > 0 {
		return apierrors.NewBadRequest(fmt.Sprintf("the name %q in the URL %s", c.Name, problems[0]))
	}
	return nil
}

// verb returns "" for a method that means nothing at this path.
func (c *call) verb() string {
	isCollection := c.Name == ""
	switch method := c.request.Method; {
	case method == http.MethodGet && !isCollection:
		return "get"
	case method == http.MethodGet && isTrue(c.query, "watch"):
		return "watch"
	case method == http.MethodGet:
		return "list"
	case c.Resource.Namespaced && c.Namespace == "":
		return ""
	case method == http.MethodPost && (isCollection || c.Subresource != ""):
		return "create"
	case method == http.MethodDelete && isCollection:
		return "deletecollection"
	case method == http.MethodDelete:
		return "delete"
	case method == http.MethodPut && !isCollection:
		return "update"
	case method == http.MethodPatch && !isCollection:
		return "patch"
	}
	return ""
}

func noSuchRoute() error {
	return newStatusError(http.StatusNotFound, metav1.StatusReasonNotFound, "nothing is served at this path")
}

func methodNotAllowed(x *exchange) error {
	return newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
		fmt.Sprintf("%.20s is not allowed at this path", x.request.Method))
}
