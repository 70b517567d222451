package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/server/internal/proxy"
)

// maxConnections bounds the requests being passed on, each of which holds two connections and their buffers.
const maxConnections = 256

// serveConnection serves a subresource that leads to another server.
func (h *Handler) serveConnection(c *call) error {
	path := c.request.URL.Path
	isProxy, isRead := c.Resource.TakesPath(c.Subresource), c.request.Method == http.MethodGet
	prefix, rest := splitPath(path, c.segments)
	switch {
	case !isProxy && !isRead:
		return methodNotAllowed(c.exchange)
	case isProxy && rest == "" && (isRead || c.request.Method == http.MethodHead) && c.request.Header.Get("Upgrade") == "":
		// The target's relative links work only from below the slash.
		c.writer.Header().Set("Location", (&url.URL{Path: prefix + "/", RawQuery: c.request.URL.RawQuery}).String())
		c.reply.Code = http.StatusMovedPermanently
		return nil
	}
	if isProxy {
		var err error
		if rest, err = h.Registry.AdmitProxying(c.context(), &c.Request, rest); err != nil {
			return err
		}
	}
	if err := h.connections.add(c.caller.User); err != nil {
		return err
	}
	defer h.connections.remove(c.caller.User)
	ctx, cancel := context.WithCancel(c.context())
	defer cancel()
	defer context.AfterFunc(h.connections.running, cancel)()
	defer h.Access.TrackStream(ctx, c.caller, c.right, func(error) { cancel() }).Untrack()

	target, err := h.Registry.Locate(ctx, &c.Request, c.query)
	if err != nil || target == nil {
		c.reply.Code = http.StatusNoContent
		return err
	}
	c.streamed = true // until it is known that nothing was sent
	if request := c.request.WithContext(ctx); isProxy {
		target.URL.Path, target.URL.RawQuery = rest, request.URL.RawQuery
		_, target.URL.RawPath = splitPath(request.URL.EscapedPath(), c.segments) // it counts only if it spells Path
		place := proxy.Place{Prefix: (&url.URL{Path: prefix}).EscapedPath(), Sandboxed: c.caller.UsedCertificate()}
		err = h.Proxy.Forward(c.writer, request, target, place)
	} else {
		err = h.Proxy.Stream(c.writer, request, target, schema.GroupResource{Resource: c.Resource.Plural + "/" + c.Subresource}, c.Name)
	}
	c.streamed = err == nil
	return err
}

// splitPath cuts a path after some segments. The rest is empty, or starts with a slash.
func splitPath(path string, segments int) (prefix, rest string) {
	parts := strings.SplitN(strings.TrimLeft(path, "/"), "/", segments+1)
	if len(parts) > segments {
		parts, rest = parts[:segments], "/"+parts[segments]
	}
	return "/" + strings.Join(parts, "/"), rest
}
