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

// Paths and settings for the tests of boards.
const (
	JoinPath      = "/coracle/join"
	AgentPath     = "/coracle/agent"
	MQTTEndpoints = "/api/v1/namespaces/default/endpoints/mqtt"
	// ShortGrace is long enough for a loaded machine to answer a ping.
	ShortGrace = 3 * time.Second
)

// JoinSpec returns the members of a join token's spec.
func JoinSpec(join string) string {
	return `"user":"coracle:join","lifetimeSeconds":3600,"join":` + join
}

// WithJoinToken returns a caller with a new join token, which allows advertising mqtt and web.
func (c *Cluster) WithJoinToken() *Cluster {
	c.T.Helper()
	return c.TokenFor("invitation", JoinSpec(`{"advertise":["mqtt","web"]}`))
}

// JoinBody returns the body of a join request, with any further members.
func JoinBody(name, secret string, more ...string) string {
	return fmt.Sprintf(`{"name":%q,"sha256":"%x"%s}`, name, sha256.Sum256([]byte(secret)), strings.Join(append([]string{""}, more...), ","))
}

// AsBoard is the cluster as seen by the board that joins under a name.
func (c *Cluster) AsBoard(name string) *Cluster { return c.WithToken("secret-of-" + name) }

// Join joins a board with the caller's join token, and returns the cluster as that board sees it.
func (c *Cluster) Join(name string) *Cluster {
	c.T.Helper()
	c.Expect(http.StatusCreated, http.MethodPost, JoinPath, JoinBody(name, "secret-of-"+name))
	return c.AsBoard(name)
}

// ScriptedAgent speaks the agents' protocol, and sends the reports that a test gives it.
type ScriptedAgent struct {
	*Cluster
	Conn     *websocket.Conn
	problems chan string
	ended    chan error
	IsMute   atomic.Bool
	pings    atomic.Int64
}

// ConnectAgent opens an agent's socket and sends a first report.
func (c *Cluster) ConnectAgent(report string) *ScriptedAgent {
	c.T.Helper()
	a := &ScriptedAgent{Cluster: c, Conn: c.Socket(AgentPath), problems: make(chan string, 1000), ended: make(chan error, 1)}
	var first struct{ PingSeconds float64 }
	Check(c.T, a.Conn.ReadJSON(&first))
	Equal(c.T, "the first message has the time between pings", first.PingSeconds > 0, true)
	answer := a.Conn.PingHandler()
	a.Conn.SetPingHandler(func(data string) error {
		a.pings.Add(1)
		if a.IsMute.Load() {
			return nil
		}
		return answer(data)
	})
	go func() {
		for {
			var notice struct{ Problem string }
			if err := a.Conn.ReadJSON(&notice); err != nil {
				close(a.problems)
				a.ended <- err
				return
			}
			a.problems <- notice.Problem
		}
	}()
	a.Report(report)
	return a
}

// Report sends a report.
func (a *ScriptedAgent) Report(text string) {
	a.T.Helper()
	Check(a.T, a.Conn.WriteMessage(websocket.TextMessage, []byte(text)))
}

// ExpectProblems waits for problems that have the given texts, in any order.
func (a *ScriptedAgent) ExpectProblems(texts ...string) {
	a.T.Helper()
	for problem := range a.problems {
		texts = slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(problem, text) })
		if len(texts) == 0 {
			return
		}
	}
	a.T.Fatalf("the agent was not told of %q", texts)
}

// ExpectClose waits until the server closes the socket, and checks the code.
func (a *ScriptedAgent) ExpectClose(code int) {
	a.T.Helper()
	if err := <-a.ended; !websocket.IsCloseError(err, code) {
		a.T.Fatalf("the socket ended with %v, want code %d", err, code)
	}
}

// AwaitPings waits for pings, three of which make a grace period.
func (a *ScriptedAgent) AwaitPings(pings int64) {
	a.T.Helper()
	until := a.pings.Load() + pings
	Eventually(a.T, "the pings have come", func() bool { return a.pings.Load() >= until })
}

// HealthyReport is the report of a board at 192.0.2.HOST with a healthy mqtt.
func HealthyReport(host, port int) string {
	return fmt.Sprintf(`{"addresses":[{"type":"InternalIP","address":"192.0.2.%d"}],`+
		`"services":[{"name":"mqtt","port":%d,"ip":"192.0.2.%[1]d","ready":true}]}`, host, port)
}

// AwaitReady waits until the Ready condition of a Node has a status. The Node must exist all along.
func (c *Cluster) AwaitReady(name string, want corev1.ConditionStatus) {
	c.T.Helper()
	Eventually(c.T, fmt.Sprintf("%s has Ready=%s", name, want), func() bool {
		var node corev1.Node
		Check(c.T, json.Unmarshal(c.Read(Nodes+"/"+name).Body, &node))
		return hasReadiness(node, want)
	})
}

// Advertised returns the entries of mqtt, as in "a=192.0.2.1:1883", with "!" before one that is not ready.
func (c *Cluster) Advertised() []string {
	var endpoints corev1.Endpoints
	if got := Must(c.Try(http.MethodGet, MQTTEndpoints, "")); got.Code == http.StatusOK {
		Check(c.T, json.Unmarshal(got.Body, &endpoints))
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

// AwaitAdvertised waits until Advertised returns the given entries, in any order.
func (c *Cluster) AwaitAdvertised(want ...string) {
	c.T.Helper()
	slices.Sort(want)
	Eventually(c.T, fmt.Sprint("mqtt has ", want), func() bool { return slices.Equal(c.Advertised(), want) })
}

// HeadRevision returns the store's newest revision.
func (c *Cluster) HeadRevision() int64 { return c.Get(Nodes + "?limit=1").Revision() }

// TokenPathOf returns the path of a board's Token.
func (c *Cluster) TokenPathOf(board string) string {
	return Tokens + "/" + c.Get(Tokens + "?fieldSelector=spec.user=system:node:" + board).Items[0].Metadata.Name
}
