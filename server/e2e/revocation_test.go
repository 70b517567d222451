package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server"
)

// expectRevoked takes the events that were already on their way.
func (s *stream) expectRevoked(code int) {
	s.t.Helper()
	e, err := s.next()
	for err == nil && e.Type != "ERROR" {
		e, err = s.next()
	}
	check(s.t, err)
	equal(s.t, "code of the error", e.Object.Code, code)
	if _, err := s.next(); err != io.EOF && !websocket.IsCloseError(err, websocket.ClosePolicyViolation) { //nolint:errorlint // a clean end
		s.t.Fatalf("the watch went on, or ended with %v", err)
	}
}

func TestAWatchEndsWithWhatItRestedOn(t *testing.T) {
	own := newSigner()
	type setUp func(c *cluster) (watcher *cluster, revoke func())
	viewer := func(c *cluster) *cluster {
		c.grant("r", "ann", rule("watch", "", "configmaps"))
		return c.user("ann")
	}
	unauthorized := map[string]setUp{
		"token": func(c *cluster) (*cluster, func()) { return viewer(c), func() { c.remove(namedTokens + "/ann") } },
		"lifetime": func(c *cluster) (*cluster, func()) {
			return c.tokenFor("ann", `"user":"ann","groups":["system:masters"],"lifetimeSeconds":4`), func() {}
		},
		"account": func(c *cluster) (*cluster, func()) {
			c.grant("r", "system:serviceaccount:default:default", rule("watch", "", "configmaps"))
			return c.withToken(c.accountToken("default", "")), func() { c.remove(accounts + "/default") }
		},
		"certificate": func(c *cluster) (*cluster, func()) {
			return c.withCertificate(own.certify("ann", "system:masters")), func() { c.create(revocations, `{"metadata":{"name":"a"},"spec":{"user":"ann"}}`) }
		},
	}
	forbidden := map[string]setUp{
		"binding": func(c *cluster) (*cluster, func()) { return viewer(c), func() { c.remove(clusterBindings + "/r") } },
		"rule": func(c *cluster) (*cluster, func()) {
			return viewer(c), func() { c.patch(clusterRoles+"/r", `{"rules":[`+rule("list", "", "configmaps")+`]}`) }
		},
		"pod of a node": func(c *cluster) (*cluster, func()) {
			c.create(pods, podOn("p", "n1", `"volumes":[{"name":"v","configMap":{"name":"a"}}]`))
			return c.nodeIdentity("n1"), func() { c.remove(pods + "/p?gracePeriodSeconds=0") }
		},
	}
	t.Parallel()
	for code, cases := range map[int]map[string]setUp{http.StatusUnauthorized: unauthorized, http.StatusForbidden: forbidden} {
		for name, prepare := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				const path = configMaps + "?watch=true&fieldSelector=metadata.name=a"
				c := start(t, server.Config{ClientCAFile: own.file(t)})
				c.create(roleBindings, bindingOf("view", "view", "bob"))
				other := c.user("bob").watchHTTP(path)
				watcher, revoke := prepare(c)
				var watches []*stream
				for _, via := range transports() {
					watches = append(watches, via.open(watcher, path))
				}
				revoke()
				for _, watch := range watches {
					watch.expectRevoked(code)
				}
				c.create(configMaps, named("a"))
				other.expect("ADDED", "a")
			})
		}
	}
}

func TestAWatchOutlivesOneOfTwoBindingsButNotTheRightToImpersonate(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.grant("act", "ann", rule("impersonate", "", "users"))
	for _, name := range []string{"one", "two"} {
		c.create(roleBindings, bindingOf(name, "view", "bob"))
	}
	own, assumed := c.user("bob").watchHTTP(configMaps+"?watch=true"), c.user("ann").watchHTTP(configMaps+"?watch=true", "Impersonate-User: bob")
	c.remove(roleBindings + "/one")
	c.remove(clusterBindings + "/act")
	assumed.expectRevoked(http.StatusForbidden)
	c.create(configMaps, named("a"))
	own.expect("ADDED", "a")
}

func TestARevokedWatchIsCutOffIfItsClientDoesNotRead(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{StallTimeout: 10 * patience, PingInterval: 10 * patience})
		via.open(c.tokenFor("ann", `"user":"ann","groups":["system:masters"]`), configMaps+"?watch=true")
		for i := range 24 { // more than the buffers on the way hold
			c.create(configMaps, withData(fmt.Sprint("c", i), strings.Repeat("x", 512<<10)))
		}
		isOpen := func() bool { return strings.Contains(string(c.read("/metrics").body), "\ncoracle_open_watches 1\n") }
		equal(t, "the watch is open", isOpen(), true)
		c.remove(namedTokens + "/ann")
		eventually(t, "the watch has closed", func() bool { return !isOpen() })
	})
}

func TestNoUserCanTakeEveryWatch(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{MaxWatches: 16})
	c.create(roleBindings, `{"metadata":{"name":"all"},"roleRef":{"kind":"ClusterRole","name":"view"},"subjects":[{"kind":"Group","name":"system:authenticated"}]}`)
	for i, share := range []int{8, 7} {
		user := c.user(fmt.Sprint("user", i))
		for range share {
			user.watchHTTP(configMaps + "?watch=true")
		}
		user.isRefused(http.StatusTooManyRequests, configMaps+"?watch=true")
	}
	c.watchHTTP(configMaps + "?watch=true")
}

// proxied starts a server with a Service web that leads to a backend.
func proxied(t *testing.T, config server.Config, handler http.HandlerFunc) *cluster {
	target := httptest.NewServer(handler)
	t.Cleanup(target.Close)
	config.Dial = dialOnly("192.0.2.1:8080", target)
	c := start(t, config)
	c.create(services, `{"metadata":{"name":"web"},"spec":{"ports":[{"port":80}]}}`)
	c.create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"web"},"subsets":[{"addresses":[{"ip":"192.0.2.1"}],"ports":[{"port":8080}]}]}`)
	return c
}

func TestAProxiedConnectionEndsWithItsBinding(t *testing.T) {
	t.Parallel()
	c := proxied(t, server.Config{}, backend)
	c.grant("r", "ann", rule("get", "", "services/proxy"))
	ann := c.user("ann")
	socket := ann.socket(services + "/web/proxy/")
	response, err := ann.open(http.MethodGet, services+"/web/proxy/?follow", nil)
	check(t, err)
	defer response.Body.Close()
	_, _, err = socket.ReadMessage()
	check(t, err)
	c.remove(clusterBindings + "/r")
	if _, _, err := socket.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseAbnormalClosure) {
		t.Fatalf("the socket ended with %v", err)
	}
	if _, err := io.ReadAll(response.Body); err != io.ErrUnexpectedEOF { //nolint:errorlint // not the test's own timeout
		t.Fatalf("the reply ended with %v", err)
	}
}
