package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/openapi"
)

// routeCase is one method on one path, and the verb that it needs if that is served.
type routeCase struct {
	method, path, verb string
	resource           *resources.Resource
}

func allMethods() []string {
	return []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}
}

func routesOf(r *resources.Resource) (cases []routeCase) {
	root, scope := "/"+openapi.Path(r.GroupVersion), ""
	if r.Namespaced {
		scope = "/namespaces/default"
	}
	add := func(path, subresource string, verbs map[string]string) {
		for _, method := range allMethods() {
			verb := verbs[method]
			if !slices.Contains(r.Verbs(subresource), verb) {
				verb = ""
			}
			cases = append(cases, routeCase{method, root + path, verb, r})
		}
	}
	collection, watch := scope+"/"+r.Plural, map[string]string{http.MethodGet: "watch"}
	add(collection+"?dryRun=All", "", map[string]string{http.MethodGet: "list", http.MethodPost: "create", http.MethodDelete: "deletecollection"})
	add("/"+r.Plural+"?dryRun=All", "", map[string]string{http.MethodGet: "list"})
	for _, path := range []string{collection + "?watch=1&dryRun=All", "/watch" + collection, "/watch" + collection + "/x", "/watch/" + r.Plural} {
		add(path, "", watch)
	}
	one := map[string]string{http.MethodGet: "get", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}
	add(collection+"/x", "", one)
	one[http.MethodPost] = "create"
	for _, subresource := range r.Subresources {
		if add(collection+"/x/"+subresource, subresource, one); r.TakesPath(subresource) {
			add(collection+"/x/"+subresource+"/a/b", subresource, one)
		}
	}
	return cases
}

// codeOf does not wait for the body, which a watch would never end.
func (c *cluster) codeOf(route routeCase) int {
	c.t.Helper()
	response, err := c.open(route.method, route.path, nil)
	check(c.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestEveryRouteAndVerbNeedsItsRight(t *testing.T) {
	t.Parallel()
	switches := map[string]bool{"api/all": true}
	catalog := must(resources.BuiltIn(resources.ServiceRanges{ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}}, switches))
	served := catalog.Listed()
	for name := range catalog.OldNames() {
		if r := catalog.Lookup(name.WithVersion("v1")); r != nil {
			served = append(served, r)
		}
	}
	c := start(t, server.Config{DataDir: t.TempDir(), RuntimeConfig: switches}).overHTTP2()
	anonymous, nobody := c.withToken(""), c.user("nobody")
	for _, name := range []string{"coracle:watch-socket", "system:basic-user", "system:discovery", "system:public-info-viewer"} {
		c.remove(clusterBindings + "/" + name) // which every user has
	}
	verbs := []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	only, allBut := map[string]*cluster{}, map[string]*cluster{}
	for i, verb := range verbs {
		only[verb], allBut[verb] = c.user("only-"+verb), c.user("all-but-"+verb)
		c.grant("only-"+verb, "only-"+verb, rule(verb, "*", "*"))
		c.grant("all-but-"+verb, "all-but-"+verb, rule(strings.Join(slices.Delete(slices.Clone(verbs), i, i+1), ","), "*", "*"))
	}

	var routes []routeCase
	for _, r := range served {
		routes = append(routes, routesOf(r)...)
	}
	var index metav1.RootPaths
	check(t, json.Unmarshal(c.read("/").body, &index))
	for _, path := range append(index.Paths, "/", "/coracle/export", "/coracle/check", "/openapi/v3/api/v1", "/apis/apps", "/nothing", "/apis/x/v1/y", "//metrics/") {
		for _, method := range allMethods() {
			if !slices.Contains([]string{"/healthz", "/livez", "/readyz", "/version"}, path) {
				routes = append(routes, routeCase{method: method, path: path})
			}
		}
	}
	if !slices.ContainsFunc(routes, func(r routeCase) bool { return strings.Contains(r.path, "/minions/x/proxy/") }) {
		t.Fatal("the walk misses the aliases")
	}
	for _, route := range routes {
		what := fmt.Sprint(route.method, " ", route.path)
		equal(t, what+", anonymous", anonymous.codeOf(route), http.StatusUnauthorized)
		equal(t, what+", without a role", nobody.codeOf(route), http.StatusForbidden)
		if route.verb == "" {
			continue
		}
		equal(t, what+", with every other verb", allBut[route.verb].codeOf(route), http.StatusForbidden)
		if code := only[route.verb].codeOf(route); code == http.StatusForbidden || code == http.StatusUnauthorized || code == http.StatusMethodNotAllowed {
			t.Fatalf("%s, with its verb: got %d", what, code)
		}
	}
	for _, r := range served {
		for caller, want := range map[*cluster]int{anonymous: http.StatusUnauthorized, nobody: http.StatusForbidden} {
			path := "/" + openapi.Path(r.GroupVersion) + "/watch/" + r.Plural
			_, code, _ := caller.dial(path, "Authorization:", "Sec-WebSocket-Protocol: x, "+tokenProtocol(caller.config.BearerToken))
			equal(t, "a socket at "+path, code, want)
		}
	}
}

func TestOldNamesAndTheExportOpenNoSideDoor(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{DataDir: t.TempDir(), RuntimeConfig: map[string]bool{"extensions/v1beta1": true}})
	ann, bob, old := c.user("ann"), c.user("bob"), "/apis/extensions/v1beta1/deployments"
	c.grant("present", "ann", rule("list", ",apps", "nodes,deployments,events"))
	c.grant("old", "bob", rule("list", ",extensions", "minions,deployments"), `{"verbs":["*"],"nonResourceURLs":["*"]}`)
	ann.read("/api/v1/minions")
	ann.read(old)
	ann.isRefused(http.StatusForbidden, "/apis/events.k8s.io/v1/events")
	bob.isRefused(http.StatusForbidden, "/api/v1/minions")
	bob.read(old)
	bob.isRefused(http.StatusForbidden, "/apis/apps/v1/deployments")

	bob.read("/metrics")
	bob.isRefused(http.StatusForbidden, "/coracle/export")
	c.create(clusterBindings, bindingOf("all", "cluster-admin", "bob"))
	bob.read("/coracle/export")
}
