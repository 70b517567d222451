package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	joinPath      = "/coracle/join"
	agentPath     = "/coracle/agent"
	mqttEndpoints = "/api/v1/namespaces/default/endpoints/mqtt"
	// shortGrace is long enough for a loaded machine to answer a ping.
	shortGrace = 3 * time.Second
)

func joinSpec(join string) string {
	return `"user":"coracle:join","lifetimeSeconds":3600,"join":` + join
}

// inviter holds a join token that allows mqtt and web.
func (c *cluster) inviter() *cluster {
	c.t.Helper()
	return c.tokenFor("invitation", joinSpec(`{"advertise":["mqtt","web"]}`))
}

func joinBody(name, secret string, more ...string) string {
	return fmt.Sprintf(`{"name":%q,"sha256":"%x"%s}`, name, sha256.Sum256([]byte(secret)), strings.Join(append([]string{""}, more...), ","))
}

// asBoard is the cluster as seen by the board that enrols under a name.
func (c *cluster) asBoard(name string) *cluster { return c.withToken("secret-of-" + name) }

func (c *cluster) enrol(name string) *cluster {
	c.t.Helper()
	c.expect(http.StatusCreated, http.MethodPost, joinPath, joinBody(name, "secret-of-"+name))
	return c.asBoard(name)
}

// scriptedAgent speaks the agents' protocol, and says what a test tells it to.
type scriptedAgent struct {
	*cluster
	conn     *websocket.Conn
	problems chan string
	ended    chan error
	isMute   atomic.Bool
	pings    atomic.Int64
}

func (c *cluster) reporting(report string) *scriptedAgent {
	c.t.Helper()
	a := &scriptedAgent{cluster: c, conn: c.socket(agentPath), problems: make(chan string, 1000), ended: make(chan error, 1)}
	var first struct{ PingSeconds float64 }
	check(c.t, a.conn.ReadJSON(&first))
	equal(c.t, "the first message has the time between pings", first.PingSeconds > 0, true)
	answer := a.conn.PingHandler()
	a.conn.SetPingHandler(func(data string) error {
		if a.pings.Add(1); a.isMute.Load() {
			return nil
		}
		return answer(data)
	})
	go func() {
		for {
			var notice struct{ Problem string }
			if err := a.conn.ReadJSON(&notice); err != nil {
				close(a.problems)
				a.ended <- err
				return
			}
			a.problems <- notice.Problem
		}
	}()
	a.report(report)
	return a
}

func (a *scriptedAgent) report(text string) {
	a.t.Helper()
	check(a.t, a.conn.WriteMessage(websocket.TextMessage, []byte(text)))
}

// isTold waits for problems that have the given texts, in any order.
func (a *scriptedAgent) isTold(texts ...string) {
	a.t.Helper()
	for problem := range a.problems {
		if texts = slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(problem, text) }); len(texts) == 0 {
			return
		}
	}
	a.t.Fatalf("the agent was not told of %q", texts)
}

func (a *scriptedAgent) isClosedWith(code int) {
	a.t.Helper()
	if err := <-a.ended; !websocket.IsCloseError(err, code) {
		a.t.Fatalf("the socket ended with %v, want code %d", err, code)
	}
}

// outlasts waits for pings, three of which make a grace period.
func (a *scriptedAgent) outlasts(pings int64) {
	a.t.Helper()
	until := a.pings.Load() + pings
	eventually(a.t, "the pings have come", func() bool { return a.pings.Load() >= until })
}

// serving is the report of a board at 192.0.2.HOST with a healthy mqtt.
func serving(host, port int) string {
	return fmt.Sprintf(`{"addresses":[{"type":"InternalIP","address":"192.0.2.%d"}],"services":[{"name":"mqtt","port":%d,"ip":"192.0.2.%[1]d","ready":true}]}`, host, port)
}

func (c *cluster) awaitReady(name string, want corev1.ConditionStatus) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s has Ready=%s", name, want), func() bool {
		var node corev1.Node
		check(c.t, json.Unmarshal(c.read(nodes+"/"+name).body, &node))
		return slices.ContainsFunc(node.Status.Conditions, func(is corev1.NodeCondition) bool { return is.Type == corev1.NodeReady && is.Status == want })
	})
}

// advertised returns the entries of mqtt, as in "a=192.0.2.1:1883", with "!" before one that is not ready.
func (c *cluster) advertised() []string {
	var endpoints corev1.Endpoints
	if got := must(c.try(http.MethodGet, mqttEndpoints, "")); got.code == http.StatusOK {
		check(c.t, json.Unmarshal(got.body, &endpoints))
	}
	var entries []string
	for _, subset := range endpoints.Subsets {
		for prefix, addresses := range map[string][]corev1.EndpointAddress{"": subset.Addresses, "!": subset.NotReadyAddresses} {
			for _, a := range addresses {
				entries = append(entries, fmt.Sprintf("%s%s=%s:%d", prefix, ptr.Deref(a.NodeName, ""), a.IP, subset.Ports[0].Port))
			}
		}
	}
	slices.Sort(entries)
	return entries
}

func (c *cluster) awaitAdvertised(want ...string) {
	c.t.Helper()
	slices.Sort(want)
	eventually(c.t, fmt.Sprint("mqtt has ", want), func() bool { return slices.Equal(c.advertised(), want) })
}

func (c *cluster) headRevision() int64 { return c.get(nodes + "?limit=1").revision() }
