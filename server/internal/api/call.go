package api

import (
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/wire"
)

// call is a request to a resource. Its path is read once, so that what is authorized is what is served.
type call struct {
	*exchange
	resources.Request
	right authz.Attributes

	name schema.GroupVersionResource
	// onlyWatches is set under the /watch/ prefix, and for a subscription.
	onlyWatches bool
	// rest is what follows the subresource's name, and segments is how many the path has before that.
	rest        []string
	segments    int
	isMalformed bool
	badQuery    error
}

func (c *call) encoder() wire.Encoder {
	return wire.Encoder{Format: c.format, Representation: c.Representation()}
}

// parse reads a path of the form GROUP-VERSION/[watch/][namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE[/PATH]]].
// It does not look at the catalog, so a caller without the right cannot tell what is served.
func (c *call) parse(parts []string) (isResource bool) {
	c.segments = len(parts)
	switch {
	case parts[0] == "api" && len(parts) > 2:
		c.name.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3 && parts[1] != "":
		c.name.Group, c.name.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return false
	}
	if parts[0] == "watch" && len(parts) > 1 {
		c.onlyWatches, parts = true, parts[1:]
	}
	// namespaces/NAME/status is a subresource of the namespace, not a resource in it.
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		c.Namespace, c.isMalformed, parts = parts[1], parts[1] == "", parts[2:]
	}
	named := min(len(parts), 3)
	var names [3]string
	copy(names[:], parts)
	c.name.Resource, c.Name, c.Subresource, c.rest = names[0], names[1], names[2], parts[named:]
	c.segments -= len(c.rest)
	c.isMalformed = c.isMalformed || slices.Contains(parts[:named], "")

	c.right = authz.Attributes{
		Verb: c.verb(), Group: c.name.Group, Resource: c.name.Resource, Subresource: c.Subresource, Namespace: c.Namespace, Name: c.Name,
	}
	if c.name.Group == "" && c.name.Resource == "namespaces" && c.Namespace == "" {
		c.right.Namespace = c.Name // a role in a namespace can reach that namespace
	}
	if c.right.Verb == "list" || c.right.Verb == "watch" {
		c.right.ApplyFieldSelector(c.query.Get("fieldSelector"))
	}
	return true
}

func (c *call) verb() string {
	isCollection := c.Name == ""
	switch method := c.request.Method; {
	case c.onlyWatches:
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
	case isTrue(c.query, "watch"):
		return "watch"
	}
	return "list"
}

// servedVerb returns "" for a method that means nothing at this path.
func (c *call) servedVerb() string {
	verb, isCollection := c.right.Verb, c.Name == ""
	var fits bool
	switch verb {
	case "get", "list", "watch":
		fits = c.request.Method == http.MethodGet
	case "create":
		fits = isCollection || c.Subresource != ""
	case "update", "patch":
		fits = !isCollection
	default:
		fits = true
	}
	if !fits || c.Resource.Namespaced && c.Namespace == "" && c.request.Method != http.MethodGet {
		return ""
	}
	return verb
}

func (c *call) locate(registry *resources.Registry) error {
	r, err := registry.Resolve(c.context(), c.name)
	switch c.Resource = r; {
	case err != nil:
		return err
	case r != nil && r.IsCustom() && !c.isMalformed && r.Verbs(c.Subresource) == nil:
		return apierrors.NewNotFound(c.name.GroupResource(), c.Name)
	case r == nil, c.isMalformed, r.Verbs(c.Subresource) == nil, len(c.rest) > 0 && !r.TakesPath(c.Subresource):
		return noSuchRoute()
	case !r.Namespaced && c.Namespace != "", r.Namespaced && c.Namespace == "" && c.Name != "":
		return noSuchRoute()
	case c.onlyWatches && c.Subresource != "", r.Answers("") && c.Name != "":
		return noSuchRoute()
	}
	if problems := content.IsPathSegmentName(c.Name); len(problems) > 0 {
		return apierrors.NewBadRequest(fmt.Sprintf("the name %q in the URL %s", c.Name, problems[0]))
	}
	return nil
}
