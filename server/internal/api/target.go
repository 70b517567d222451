package api

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/server/internal/metrics"
)

// targetOf says what an answered request is counted under.
func (h *Handler) targetOf(x *exchange) metrics.Target {
	parts := make([]string, 0, 10) // stays on the stack
	for part := range strings.SplitSeq(strings.Trim(x.request.URL.Path, "/"), "/") {
		parts = append(parts, part)
	}
	var version schema.GroupVersion
	switch {
	case parts[0] == "api" && len(parts) > 2:
		version.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		version.Group, version.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return metrics.Target{}
	}
	c, verb := call{exchange: x}, ""
	if parts[0] == "watch" {
		parts, verb = parts[1:], "watch"
	}
	switch {
	case c.locate(h.Catalog, version, parts) != nil:
		return metrics.Target{}
	case c.Resource.Connects(c.Subresource):
		verb = "connect"
	case verb == "":
		verb = c.verb()
	}
	return metrics.TargetOf(c.Resource, c.Subresource, verb)
}
