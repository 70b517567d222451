package api

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authz"
)

// requestInfo is what the path of a request says. It is parsed once, so that what is authorized is what is served.
// Parsing does not look at the catalog, so a caller who is not authorized cannot tell what is served.
type requestInfo struct {
	resource                     schema.GroupVersionResource
	namespace, name, subresource string
	// prefixSegments counts the segments of the path up to and including the subresource.
	prefixSegments int

	// isResourceRequest is false for a path such as /metrics or /apis, and the other fields are then unset.
	isResourceRequest bool
	// isWatchOnly is set under the /watch/ prefix, and for a subscription.
	isWatchOnly bool
	// hasSubpath says that more follows the subresource, as it may for a proxy.
	hasSubpath      bool
	hasEmptySegment bool
}

// parseRequestInfo reads a path of the form GROUP-VERSION/[watch/][namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE[/PATH]]].
// The path is without its outer slashes.
func parseRequestInfo(path string) (info requestInfo) {
	segments := strings.Split(path, "/")
	var rest []string
	switch {
	case segments[0] == "api" && len(segments) > 2:
		info.resource.Version = segments[1]
		rest = segments[2:]
	case segments[0] == "apis" && len(segments) > 3 && segments[1] != "":
		info.resource.Group, info.resource.Version = segments[1], segments[2]
		rest = segments[3:]
	default:
		return info
	}
	info.isResourceRequest = true
	if rest[0] == "watch" && len(rest) > 1 {
		info.isWatchOnly = true
		rest = rest[1:]
	}
	// namespaces/NAME/status is a subresource of the namespace, not a resource in it.
	if len(rest) > 2 && rest[0] == "namespaces" && rest[2] != "status" && rest[2] != "finalize" {
		info.namespace = rest[1]
		info.hasEmptySegment = rest[1] == ""
		rest = rest[2:]
	}
	var names [3]string
	named := copy(names[:], rest)
	info.resource.Resource, info.name, info.subresource = names[0], names[1], names[2]
	info.hasEmptySegment = info.hasEmptySegment || slices.Contains(rest[:named], "")
	info.hasSubpath = len(rest) > named
	info.prefixSegments = len(segments) - len(rest) + named
	return info
}

// attributes returns what a request for a resource is authorized as.
func (info *requestInfo) attributes(method string, query url.Values) authz.Attributes {
	attributes := authz.Attributes{
		Verb: info.verb(method, query), Group: info.resource.Group, Resource: info.resource.Resource, Subresource: info.subresource,
		Namespace: info.namespace, Name: info.name,
	}
	if info.resource.Group == "" && info.resource.Resource == "namespaces" && info.namespace == "" {
		attributes.Namespace = info.name // a role in a namespace can reach that namespace
	}
	if attributes.Verb == "list" || attributes.Verb == "watch" {
		attributes.ApplyFieldSelector(query.Get("fieldSelector"))
	}
	return attributes
}

func (info *requestInfo) verb(method string, query url.Values) string {
	switch isCollection := info.name == ""; {
	case info.isWatchOnly:
		return "watch"
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodPatch:
		return "patch"
	case method == http.MethodDelete && isCollection:
		return "deletecollection"
	case method == http.MethodDelete:
		return "delete"
	case method != http.MethodGet && method != http.MethodHead:
		return "" // which only a role for every verb allows
	case !isCollection:
		return "get"
	case isTrue(query, "watch"):
		return "watch"
	}
	return "list"
}

// checkAgainst refuses a path that does not fit the resource that it names, which may be nil.
func (info *requestInfo) checkAgainst(resource *resources.Resource) error {
	if resource == nil || info.hasEmptySegment {
		return pathNotFound()
	}
	switch hasVerbs := resource.Verbs(info.subresource) != nil; {
	case !hasVerbs && resource.IsCustom():
		return apierrors.NewNotFound(info.resource.GroupResource(), info.name)
	case !hasVerbs, info.hasSubpath && !resource.TakesPath(info.subresource):
		return pathNotFound()
	case !resource.Namespaced && info.namespace != "", resource.Namespaced && info.namespace == "" && info.name != "":
		return pathNotFound()
	case info.isWatchOnly && info.subresource != "", resource.IsReview("") && info.name != "":
		return pathNotFound()
	}
	if problems := content.IsPathSegmentName(info.name); len(problems) > 0 {
		return apierrors.NewBadRequest(fmt.Sprintf("the name %q in the URL %s", info.name, problems[0]))
	}
	return nil
}
