package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/server/internal/proxy"
)

// maxConnections bounds the requests being proxied, each of which holds two connections and their buffers.
const maxConnections = 256

// connect serves a subresource that leads to another server: a proxy, or a Pod's log.
func (h *Handler) connect(r *request) error {
	path := r.http.URL.Path
	isProxy := r.scope.Resource.TakesPath(r.scope.Subresource)
	isRead := r.http.Method == http.MethodGet
	prefix, rest := splitPath(path, r.info.prefixSegments)
	switch {
	case !isProxy && !isRead:
		return r.methodNotAllowed()
	case isProxy && rest == "" && (isRead || r.http.Method == http.MethodHead) && r.http.Header.Get("Upgrade") == "":
		// The target's relative links work only from below the slash.
		r.writer.Header().Set("Location", (&url.URL{Path: prefix + "/", RawQuery: r.http.URL.RawQuery}).String())
		r.reply.Code = http.StatusMovedPermanently
		return nil
	}
	if isProxy {
		var err error
		if rest, err = h.Registry.AdmitConnect(r.context(), &r.scope, rest); err != nil {
			return err
		}
	}
	if err := h.openConnections.Add(r.caller.User); err != nil {
		return err
	}
	defer h.openConnections.Remove(r.caller.User)
	ctx, cancel := context.WithCancel(r.context())
	defer cancel()
	defer context.AfterFunc(h.openConnections.Running(), cancel)()
	defer h.Access.TrackStream(ctx, r.caller, r.attributes, func(error) { cancel() }).Untrack()

	target, err := h.Registry.Locate(ctx, &r.scope, r.query)
	if err != nil || target == nil {
		r.reply.Code = http.StatusNoContent
		return err
	}
	r.writesOwnReply = true // until it is known that nothing was sent
	outgoing := r.http.WithContext(ctx)
	if isProxy {
		target.URL.Path, target.URL.RawQuery = rest, outgoing.URL.RawQuery
		_, target.URL.RawPath = splitPath(outgoing.URL.EscapedPath(), r.info.prefixSegments) // it is used only if it is an encoding of Path
		mount := proxy.Mount{Prefix: (&url.URL{Path: prefix}).EscapedPath(), Sandboxed: r.caller.UsedCertificate()}
		err = h.Proxy.Forward(r.writer, outgoing, target, mount)
	} else {
		subresource := schema.GroupResource{Resource: r.scope.Resource.Plural + "/" + r.scope.Subresource}
		err = h.Proxy.Stream(r.writer, outgoing, target, subresource, r.scope.Name)
	}
	r.writesOwnReply = err == nil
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
