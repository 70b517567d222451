package access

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
	"github.com/coracle/coracle/server/e2e"
	"github.com/coracle/coracle/server/internal/openapi"
)

// routeCase is one method on one path, and the verb that it needs if that is served.
type routeCase struct {
	method, path, verb string
	resource           *resources.Resource
}

func allMethods() []string {
	return []string{
		http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions,
	}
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
	add(collection+"?dryRun=All", "", map[string]string{
		http.MethodGet: "list", http.MethodPost: "create", http.MethodDelete: "deletecollection",
	})
	add("/"+r.Plural+"?dryRun=All", "", map[string]string{http.MethodGet: "list"})
	for _, path := range []string{
		collection + "?watch=1&dryRun=All", "/watch" + collection, "/watch" + collection + "/x", "/watch/" + r.Plural,
	} {
		add(path, "", watch)
	}
	one := map[string]string{http.MethodGet: "get", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}
	add(collection+"/x", "", one)
	one[http.MethodPost] = "create"
	for _, subresource := range r.Subresources {
		add(collection+"/x/"+subresource, subresource, one)
		if r.TakesPath(subresource) {
			add(collection+"/x/"+subresource+"/a/b", subresource, one)
		}
	}
	return cases
}

// codeOf does not wait for the body, which a watch would never end.
func codeOf(c *e2e.Cluster, route routeCase) int {
	c.T.Helper()
	response, err := c.Open(route.method, route.path, nil)
	e2e.Check(c.T, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestEveryRouteAndVerbNeedsItsRight(t *testing.T) {
	t.Parallel()
	switches := map[string]bool{"api/all": true}
	catalog := e2e.Must(resources.NewCatalog(resources.CatalogOptions{
		ServiceRanges: resources.ServiceRanges{
			ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")},
		},
		Switches: switches,
	}))
	served := catalog.Listed()
	for name := range catalog.OldNames() {
		if r := catalog.Lookup(name.WithVersion("v1")); r != nil {
			served = append(served, r)
		}
	}
	c := e2e.Start(t, server.Config{DataDir: t.TempDir(), RuntimeConfig: switches}).OverHTTP2()
	anonymous, nobody := c.WithToken(""), c.User("nobody")
	for _, name := range []string{"coracle:watch-socket", "system:basic-user", "system:discovery", "system:public-info-viewer"} {
		c.Delete(e2e.ClusterRoleBindings + "/" + name) // which every user has
	}
	verbs := []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	only, allBut := map[string]*e2e.Cluster{}, map[string]*e2e.Cluster{}
	for i, verb := range verbs {
		only[verb], allBut[verb] = c.User("only-"+verb), c.User("all-but-"+verb)
		c.Grant("only-"+verb, "only-"+verb, e2e.Rule(verb, "*", "*"))
		c.Grant("all-but-"+verb, "all-but-"+verb, e2e.Rule(strings.Join(slices.Delete(slices.Clone(verbs), i, i+1), ","), "*", "*"))
	}

	var routes []routeCase
	for _, r := range served {
		routes = append(routes, routesOf(r)...)
	}
	var index metav1.RootPaths
	e2e.Check(t, json.Unmarshal(c.Read("/").Body, &index))
	for _, path := range append(index.Paths, "/", "/coracle/export", "/coracle/check", "/openapi/v3/api/v1",
		"/apis/apps", "/nothing", "/apis/x/v1/y", "//metrics/") {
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
		e2e.Equal(t, what+", anonymous", codeOf(anonymous, route), http.StatusUnauthorized)
		e2e.Equal(t, what+", without a role", codeOf(nobody, route), http.StatusForbidden)
		if route.verb == "" {
			continue
		}
		e2e.Equal(t, what+", with every other verb", codeOf(allBut[route.verb], route), http.StatusForbidden)
		code := codeOf(only[route.verb], route)
		if code == http.StatusForbidden || code == http.StatusUnauthorized || code == http.StatusMethodNotAllowed {
			t.Fatalf("%s, with its verb: got %d", what, code)
		}
	}
	for _, r := range served {
		for caller, want := range map[*e2e.Cluster]int{anonymous: http.StatusUnauthorized, nobody: http.StatusForbidden} {
			path := "/" + openapi.Path(r.GroupVersion) + "/watch/" + r.Plural
			_, code, _ := caller.Dial(path, "Authorization:", "Sec-WebSocket-Protocol: x, "+e2e.TokenProtocol(caller.Config.BearerToken))
			e2e.Equal(t, "a socket at "+path, code, want)
		}
	}
}

func TestOldNamesAndTheExportOpenNoSideDoor(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{DataDir: t.TempDir(), RuntimeConfig: map[string]bool{"extensions/v1beta1": true}})
	ann, bob, old := c.User("ann"), c.User("bob"), "/apis/extensions/v1beta1/deployments"
	c.Grant("present", "ann", e2e.Rule("list", ",apps", "nodes,deployments,events"))
	c.Grant("old", "bob", e2e.Rule("list", ",extensions", "minions,deployments"), `{"verbs":["*"],"nonResourceURLs":["*"]}`)
	ann.Read("/api/v1/minions")
	ann.Read(old)
	ann.ExpectGet(http.StatusForbidden, "/apis/events.k8s.io/v1/events")
	bob.ExpectGet(http.StatusForbidden, "/api/v1/minions")
	bob.Read(old)
	bob.ExpectGet(http.StatusForbidden, "/apis/apps/v1/deployments")

	bob.Read("/metrics")
	bob.ExpectGet(http.StatusForbidden, "/coracle/export")
	c.Create(e2e.ClusterRoleBindings, e2e.BindingOf("all", "cluster-admin", "bob"))
	bob.Read("/coracle/export")
}
