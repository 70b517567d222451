package access

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// expectRevoked takes the events that were already on their way.
func expectRevoked(s *e2e.Stream, code int) {
	s.T.Helper()
	e, err := s.Next()
	for err == nil && e.Type != "ERROR" {
		e, err = s.Next()
	}
	e2e.Check(s.T, err)
	e2e.Equal(s.T, "code of the error", e.Object.Code, code)
	if _, err := s.Next(); err != io.EOF && !websocket.IsCloseError(err, websocket.ClosePolicyViolation) { //nolint:errorlint // a clean end
		s.T.Fatalf("the watch went on, or ended with %v", err)
	}
}

func TestAWatchEndsWithWhatItRestedOn(t *testing.T) {
	own := e2e.NewSigner()
	type setUp func(c *e2e.Cluster) (watcher *e2e.Cluster, revoke func())
	viewer := func(c *e2e.Cluster) *e2e.Cluster {
		c.Grant("r", "ann", e2e.Rule("watch", "", "configmaps"))
		return c.User("ann")
	}
	unauthorized := map[string]setUp{
		"token": func(c *e2e.Cluster) (*e2e.Cluster, func()) {
			return viewer(c), func() { c.Delete(e2e.Tokens + "/ann") }
		},
		"lifetime": func(c *e2e.Cluster) (*e2e.Cluster, func()) {
			return c.TokenFor("ann", `"user":"ann","groups":["system:masters"],"lifetimeSeconds":4`), func() {}
		},
		"account": func(c *e2e.Cluster) (*e2e.Cluster, func()) {
			c.Grant("r", "system:serviceaccount:default:default", e2e.Rule("watch", "", "configmaps"))
			return c.WithToken(c.AccountToken("default", "")), func() { c.Delete(e2e.ServiceAccounts + "/default") }
		},
		"certificate": func(c *e2e.Cluster) (*e2e.Cluster, func()) {
			return c.WithCertificate(own.Certify("ann", "system:masters")), func() {
				c.Create(e2e.Revocations, `{"metadata":{"name":"a"},"spec":{"user":"ann"}}`)
			}
		},
	}
	forbidden := map[string]setUp{
		"binding": func(c *e2e.Cluster) (*e2e.Cluster, func()) {
			return viewer(c), func() { c.Delete(e2e.ClusterRoleBindings + "/r") }
		},
		"rule": func(c *e2e.Cluster) (*e2e.Cluster, func()) {
			return viewer(c), func() { c.Patch(e2e.ClusterRoles+"/r", `{"rules":[`+e2e.Rule("list", "", "configmaps")+`]}`) }
		},
		"pod of a node": func(c *e2e.Cluster) (*e2e.Cluster, func()) {
			c.Create(e2e.Pods, e2e.PodOn("p", "n1", `"volumes":[{"name":"v","configMap":{"name":"a"}}]`))
			return c.NodeIdentity("n1"), func() { c.Delete(e2e.Pods + "/p?gracePeriodSeconds=0") }
		},
	}
	t.Parallel()
	for code, cases := range map[int]map[string]setUp{http.StatusUnauthorized: unauthorized, http.StatusForbidden: forbidden} {
		for name, prepare := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				const path = e2e.ConfigMaps + "?watch=true&fieldSelector=metadata.name=a"
				c := e2e.Start(t, server.Config{ClientCAFile: own.File(t)})
				c.Create(e2e.RoleBindings, e2e.BindingOf("view", "view", "bob"))
				other := c.User("bob").WatchHTTP(path)
				watcher, revoke := prepare(c)
				var watches []*e2e.Stream
				for _, via := range e2e.Transports() {
					watches = append(watches, via.Open(watcher, path))
				}
				revoke()
				for _, watch := range watches {
					expectRevoked(watch, code)
				}
				c.Create(e2e.ConfigMaps, e2e.Named("a"))
				other.Expect("ADDED", "a")
			})
		}
	}
}

func TestAWatchOutlivesOneOfTwoBindingsButNotTheRightToImpersonate(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Grant("act", "ann", e2e.Rule("impersonate", "", "users"))
	for _, name := range []string{"one", "two"} {
		c.Create(e2e.RoleBindings, e2e.BindingOf(name, "view", "bob"))
	}
	own := c.User("bob").WatchHTTP(e2e.ConfigMaps + "?watch=true")
	assumed := c.User("ann").WatchHTTP(e2e.ConfigMaps+"?watch=true", "Impersonate-User: bob")
	c.Delete(e2e.RoleBindings + "/one")
	c.Delete(e2e.ClusterRoleBindings + "/act")
	expectRevoked(assumed, http.StatusForbidden)
	c.Create(e2e.ConfigMaps, e2e.Named("a"))
	own.Expect("ADDED", "a")
}

func TestARevokedWatchIsCutOffIfItsClientDoesNotRead(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{StallTimeout: 10 * e2e.Timeout, PingInterval: 10 * e2e.Timeout})
		via.Open(c.TokenFor("ann", `"user":"ann","groups":["system:masters"]`), e2e.ConfigMaps+"?watch=true")
		for i := range 24 { // more than the buffers on the way hold
			c.Create(e2e.ConfigMaps, e2e.WithData(fmt.Sprint("c", i), strings.Repeat("x", 512<<10)))
		}
		isOpen := func() bool { return strings.Contains(string(c.Read("/metrics").Body), "\ncoracle_open_watches 1\n") }
		e2e.Equal(t, "the watch is open", isOpen(), true)
		c.Delete(e2e.Tokens + "/ann")
		e2e.Eventually(t, "the watch has closed", func() bool { return !isOpen() })
	})
}

func TestNoUserCanTakeEveryWatch(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{MaxWatches: 16})
	c.Create(e2e.RoleBindings,
		`{"metadata":{"name":"all"},"roleRef":{"kind":"ClusterRole","name":"view"},`+
			`"subjects":[{"kind":"Group","name":"system:authenticated"}]}`)
	for i, share := range []int{8, 7} {
		user := c.User(fmt.Sprint("user", i))
		for range share {
			user.WatchHTTP(e2e.ConfigMaps + "?watch=true")
		}
		user.ExpectGet(http.StatusTooManyRequests, e2e.ConfigMaps+"?watch=true")
	}
	c.WatchHTTP(e2e.ConfigMaps + "?watch=true")
}

// proxied starts a server with a Service web that leads to a backend.
func proxied(t *testing.T, config server.Config, handler http.HandlerFunc) *e2e.Cluster {
	target := httptest.NewServer(handler)
	t.Cleanup(target.Close)
	config.Dial = e2e.DialOnly("192.0.2.1:8080", target)
	c := e2e.Start(t, config)
	c.Create(e2e.Services, `{"metadata":{"name":"web"},"spec":{"ports":[{"port":80}]}}`)
	c.Create("/api/v1/namespaces/default/endpoints",
		`{"metadata":{"name":"web"},"subsets":[{"addresses":[{"ip":"192.0.2.1"}],"ports":[{"port":8080}]}]}`)
	return c
}

func TestAProxiedConnectionEndsWithItsBinding(t *testing.T) {
	t.Parallel()
	c := proxied(t, server.Config{}, e2e.EchoBackend)
	c.Grant("r", "ann", e2e.Rule("get", "", "services/proxy"))
	ann := c.User("ann")
	socket := ann.Socket(e2e.Services + "/web/proxy/")
	response, err := ann.Open(http.MethodGet, e2e.Services+"/web/proxy/?follow", nil)
	e2e.Check(t, err)
	defer response.Body.Close()
	_, _, err = socket.ReadMessage()
	e2e.Check(t, err)
	c.Delete(e2e.ClusterRoleBindings + "/r")
	if _, _, err := socket.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseAbnormalClosure) {
		t.Fatalf("the socket ended with %v", err)
	}
	if _, err := io.ReadAll(response.Body); err != io.ErrUnexpectedEOF { //nolint:errorlint // not the test's own timeout
		t.Fatalf("the reply ended with %v", err)
	}
}
