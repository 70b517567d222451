package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
)

// manyWatches is a socket at /watch.
type manyWatches struct {
	*websocket.Conn
	t *testing.T
}

type taggedEvent struct {
	ID string
	event
}

func (c *cluster) manyWatches() manyWatches { return manyWatches{c.socket("/watch"), c.t} }

func (m manyWatches) say(format string, args ...any) {
	m.t.Helper()
	check(m.t, m.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, format, args...)))
}

func (m manyWatches) subscribe(id, path string) { m.say(`{"id":%q,"watch":%q}`, id, path) }

func (m manyWatches) next() (e taggedEvent) {
	m.t.Helper()
	check(m.t, m.ReadJSON(&e))
	return e
}

func (m manyWatches) expect(id, kind, name string) object {
	m.t.Helper()
	e := m.next()
	equal(m.t, "event", fmt.Sprint(e.ID, " ", e.Type, " ", e.Object.Metadata.Name), fmt.Sprint(id, " ", kind, " ", name))
	return e.Object
}

// settle returns once every command so far has been carried out, and fails if an event comes first.
func (m manyWatches) settle() {
	m.t.Helper()
	m.say(`{"id":"p","ping":true}`)
	m.expect("p", "PONG", "")
}

func TestSubscriptionsOnOneSocketStartStopAndResumeByThemselves(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	m := c.manyWatches()
	c.create(nodes, named("n1"))
	m.subscribe("a", nodes)
	seen := m.expect("a", "ADDED", "n1").version()
	m.subscribe(`"b<`, configMaps+"?labelSelector=app%3Dweb&watch=true")
	m.subscribe("one", configMaps+"/y")
	m.settle()
	c.create(configMaps, `{"metadata":{"name":"x","labels":{"app":"web"}}}`)
	m.expect(`"b<`, "ADDED", "x")
	c.create(configMaps, named("y"))
	m.expect("one", "ADDED", "y")

	m.say(`{"id":"a","stop":true}`)
	m.say(`{"id":"never","stop":true}`)
	m.settle()
	c.create(nodes, named("n2"))
	c.remove(configMaps + "/x")
	m.expect(`"b<`, "DELETED", "x")
	m.subscribe("a", "/api/v1/watch/minions?resourceVersion="+seen)
	m.expect("a", "ADDED", "n2")

	m.subscribe("brief", pods+"?timeoutSeconds=1")
	m.expect("brief", "END", "")
	m.subscribe("marks", pods+"?allowWatchBookmarks=true")
	m.expect("marks", "BOOKMARK", "")
	go func() { _ = c.server.Close() }() // the clean-up checks it
	m.expect("marks", "BOOKMARK", "")
	if _, _, err := m.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseGoingAway) {
		t.Errorf("the socket ended with %v", err)
	}
}

func TestABadSubscriptionLeavesTheOthersOnItsSocketAlone(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.expect(http.StatusBadRequest, http.MethodGet, "/watch", "")
	m := c.manyWatches()
	m.subscribe("good", nodes)
	for path, code := range map[string]int{
		"/api/v1/nothing": 404, "/metrics": 404, nodes + "/n/status": 404, nodes + "/n/proxy": 404, "api/v1/nodes": 400, "https://other.test" + nodes: 400,
		nodes + "?labelSelector=%": 400, nodes + "?labelSelector=a%20b": 400, nodes + "?resourceVersion=x": 400, nodes + "?as=Chart": 400,
		nodes + "?resourceVersion=999999": 410, nodes + "?sendInitialEvents=true": 422, "/apis/authentication.k8s.io/v1/tokenreviews": 405,
	} {
		m.subscribe("bad", path)
		equal(t, path, m.expect("bad", "ERROR", "").Code, code)
	}
	for message, id := range map[string]string{
		`nonsense`: "", `{"id":1,"ping":true}`: "", `{"watch":"/api/v1/nodes"}`: "", `{"id":"x"}`: "x",
		`{"id":"x","watch":"/api/v1/nodes","stop":true}`: "x", `{"id":"x","watch":"/api/v1/nodes","table":true}`: "x",
	} {
		m.say("%s", message)
		equal(t, message, m.expect(id, "ERROR", "").Code, http.StatusBadRequest)
	}
	m.subscribe("good", pods)
	equal(t, "an id in use", m.expect("good", "ERROR", "").Code, http.StatusConflict)
	for i := range 256 {
		m.subscribe(fmt.Sprint(i), pods)
	}
	equal(t, "one too many", m.expect("255", "ERROR", "").Code, http.StatusTooManyRequests)
	c.create(nodes, named("n"))
	m.expect("good", "ADDED", "n")

	check(t, m.Close())
	eventually(t, "every watch has closed", func() bool { return strings.Contains(string(c.read("/metrics").body), "\ncoracle_open_watches 0\n") })
}

func TestEachSubscriptionOnASocketNeedsAndLosesItsOwnRight(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.grant("nodes", "ann", rule("watch", "", "nodes"), rule("get,list", "", "secrets"))
	c.grant("one", "ann", `{"verbs":["watch"],"apiGroups":[""],"resources":["configmaps"],"resourceNames":["x"]}`)
	m := c.user("ann").manyWatches()
	for _, path := range []string{ownSecrets, ownSecrets + "/s", "/api/v1/watch/secrets", configMaps, configMaps + "/y", "/apis/x/v1/y"} {
		m.subscribe("no", path)
		equal(t, path, m.expect("no", "ERROR", "").Code, http.StatusForbidden)
	}
	m.subscribe("a", nodes)
	m.subscribe("b", configMaps+"/x")
	m.settle()
	c.remove(clusterBindings + "/nodes")
	equal(t, "code", m.expect("a", "ERROR", "").Code, http.StatusForbidden)
	c.create(nodes, named("n"))
	c.create(configMaps, named("x"))
	m.expect("b", "ADDED", "x")
	c.remove(namedTokens + "/ann")
	equal(t, "code", m.expect("b", "ERROR", "").Code, http.StatusUnauthorized)
	if _, _, err := m.ReadMessage(); !websocket.IsCloseError(err, websocket.ClosePolicyViolation) {
		t.Errorf("the socket ended with %v", err)
	}
}

func TestABusySubscriptionDoesNotStarveAQuietOneOnItsSocket(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const backlog = 200
	for i := range backlog {
		c.create(configMaps, withData(fmt.Sprint("c", i), strings.Repeat("x", 20<<10)))
	}
	m := c.manyWatches()
	check(t, m.NetConn().(interface{ NetConn() net.Conn }).NetConn().(*net.TCPConn).SetReadBuffer(64<<10))
	m.subscribe("quiet", nodes)
	m.subscribe("busy", configMaps)
	m.expect("busy", "ADDED", "c0")
	witness := c.watchSocket(nodes + "?watch=true")
	c.create(nodes, named("n"))
	witness.expect("ADDED", "n")
	ahead := 0
	for m.next().ID == "busy" {
		ahead++
	}
	if ahead > backlog/4 {
		t.Errorf("the quiet event came after %d of %d busy ones", ahead, backlog)
	}
}

func TestAnyWatchSocketTakesCompressionAndTablesWithoutAHeader(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	var received atomic.Int64
	dial := func(path string) *websocket.Conn {
		dialer := websocket.Dialer{TLSClientConfig: c.tls, EnableCompression: true, NetDialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return countingConn{conn, &received}, err
		}}
		conn, response, err := dialer.DialContext(t.Context(), "wss://"+c.address()+path, c.header())
		check(t, err)
		t.Cleanup(func() { response.Body.Close(); conn.Close() })
		check(t, conn.SetReadDeadline(time.Now().Add(patience)))
		return conn
	}
	value := strings.Repeat("text ", 100<<10)
	c.create(configMaps, withData("x", value))
	single, m := dial(configMaps+"?watch=true"), manyWatches{dial("/watch"), t}
	m.subscribe("a", configMaps)
	var e event
	check(t, single.ReadJSON(&e))
	equal(t, "the values are whole", e.Object.Data["v"] == value && m.expect("a", "ADDED", "x").Data["v"] == value, true)
	if received.Load() > int64(len(value)/10) {
		t.Errorf("%d bytes came for two values of %d", received.Load(), len(value))
	}

	m.subscribe("t", configMaps+"?as=Table")
	for _, conn := range []*websocket.Conn{m.Conn, dial(configMaps + "?watch=true&as=Table")} {
		var e struct{ Object metav1.Table }
		check(t, conn.ReadJSON(&e))
		equal(t, "table", fmt.Sprint(e.Object.ColumnDefinitions[0].Name, " ", e.Object.Rows[0].Cells[0]), "Name x")
	}

	m.say(`{"id":"p",%s"ping":true}`, strings.Repeat(" ", 1<<20))
	if _, _, err := m.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseMessageTooBig) {
		t.Errorf("a message that inflates past the limit gave %v", err)
	}
}

type countingConn struct {
	net.Conn
	received *atomic.Int64
}

func (c countingConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.received.Add(int64(n))
	return n, err
}
