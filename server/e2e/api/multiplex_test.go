package api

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
	"github.com/coracle/coracle/server/e2e"
)

func TestSubscriptionsOnOneSocketStartStopAndResumeByThemselves(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	m := c.MultiWatch()
	c.Create(e2e.Nodes, e2e.Named("n1"))
	m.Subscribe("a", e2e.Nodes)
	seen := m.Expect("a", "ADDED", "n1").Version()
	m.Subscribe(`"b<`, e2e.ConfigMaps+"?labelSelector=app%3Dweb&watch=true")
	m.Subscribe("one", e2e.ConfigMaps+"/y")
	m.Sync()
	c.Create(e2e.ConfigMaps, `{"metadata":{"name":"x","labels":{"app":"web"}}}`)
	m.Expect(`"b<`, "ADDED", "x")
	c.Create(e2e.ConfigMaps, e2e.Named("y"))
	m.Expect("one", "ADDED", "y")

	m.Send(`{"id":"a","stop":true}`)
	m.Send(`{"id":"never","stop":true}`)
	m.Sync()
	c.Create(e2e.Nodes, e2e.Named("n2"))
	c.Delete(e2e.ConfigMaps + "/x")
	m.Expect(`"b<`, "DELETED", "x")
	m.Subscribe("a", "/api/v1/watch/minions?resourceVersion="+seen)
	m.Expect("a", "ADDED", "n2")

	m.Subscribe("brief", e2e.Pods+"?timeoutSeconds=1")
	m.Expect("brief", "END", "")
	m.Subscribe("marks", e2e.Pods+"?allowWatchBookmarks=true")
	m.Expect("marks", "BOOKMARK", "")
	go func() { _ = c.Server.Close() }() // the clean-up checks it
	m.Expect("marks", "BOOKMARK", "")
	if _, _, err := m.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseGoingAway) {
		t.Errorf("the socket ended with %v", err)
	}
}

func TestABadSubscriptionLeavesTheOthersOnItsSocketAlone(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Expect(http.StatusBadRequest, http.MethodGet, "/watch", "")
	m := c.MultiWatch()
	m.Subscribe("good", e2e.Nodes)
	for path, code := range map[string]int{
		"/api/v1/nothing": 404, "/metrics": 404, e2e.Nodes + "/n/status": 404, e2e.Nodes + "/n/proxy": 404,
		"api/v1/nodes": 400, "https://other.test" + e2e.Nodes: 400,
		e2e.Nodes + "?labelSelector=%": 400, e2e.Nodes + "?labelSelector=a%20b": 400,
		e2e.Nodes + "?resourceVersion=x": 400, e2e.Nodes + "?as=Chart": 400,
		e2e.Nodes + "?resourceVersion=999999": 410, e2e.Nodes + "?sendInitialEvents=true": 422,
		"/apis/authentication.k8s.io/v1/tokenreviews": 405,
	} {
		m.Subscribe("bad", path)
		e2e.Equal(t, path, m.Expect("bad", "ERROR", "").Code, code)
	}
	for message, id := range map[string]string{
		`nonsense`: "", `{"id":1,"ping":true}`: "", `{"watch":"/api/v1/nodes"}`: "", `{"id":"x"}`: "x",
		`{"id":"x","watch":"/api/v1/nodes","stop":true}`: "x", `{"id":"x","watch":"/api/v1/nodes","table":true}`: "x",
	} {
		m.Send("%s", message)
		e2e.Equal(t, message, m.Expect(id, "ERROR", "").Code, http.StatusBadRequest)
	}
	m.Subscribe("good", e2e.Pods)
	e2e.Equal(t, "an id in use", m.Expect("good", "ERROR", "").Code, http.StatusConflict)
	for i := range 256 {
		m.Subscribe(fmt.Sprint(i), e2e.Pods)
	}
	e2e.Equal(t, "one too many", m.Expect("255", "ERROR", "").Code, http.StatusTooManyRequests)
	c.Create(e2e.Nodes, e2e.Named("n"))
	m.Expect("good", "ADDED", "n")

	e2e.Check(t, m.Close())
	e2e.Eventually(t, "every watch has closed", func() bool {
		return strings.Contains(string(c.Read("/metrics").Body), "\ncoracle_open_watches 0\n")
	})
}

func TestEachSubscriptionOnASocketNeedsAndLosesItsOwnRight(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Grant("nodes", "ann", e2e.Rule("watch", "", "nodes"), e2e.Rule("get,list", "", "secrets"))
	c.Grant("one", "ann", `{"verbs":["watch"],"apiGroups":[""],"resources":["configmaps"],"resourceNames":["x"]}`)
	m := c.User("ann").MultiWatch()
	for _, path := range []string{
		e2e.Secrets, e2e.Secrets + "/s", "/api/v1/watch/secrets", e2e.ConfigMaps, e2e.ConfigMaps + "/y", "/apis/x/v1/y",
	} {
		m.Subscribe("no", path)
		e2e.Equal(t, path, m.Expect("no", "ERROR", "").Code, http.StatusForbidden)
	}
	m.Subscribe("a", e2e.Nodes)
	m.Subscribe("b", e2e.ConfigMaps+"/x")
	m.Sync()
	c.Delete(e2e.ClusterRoleBindings + "/nodes")
	e2e.Equal(t, "code", m.Expect("a", "ERROR", "").Code, http.StatusForbidden)
	c.Create(e2e.Nodes, e2e.Named("n"))
	c.Create(e2e.ConfigMaps, e2e.Named("x"))
	m.Expect("b", "ADDED", "x")
	c.Delete(e2e.Tokens + "/ann")
	e2e.Equal(t, "code", m.Expect("b", "ERROR", "").Code, http.StatusUnauthorized)
	if _, _, err := m.ReadMessage(); !websocket.IsCloseError(err, websocket.ClosePolicyViolation) {
		t.Errorf("the socket ended with %v", err)
	}
}

func TestABusySubscriptionDoesNotStarveAQuietOneOnItsSocket(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const backlog = 200
	for i := range backlog {
		c.Create(e2e.ConfigMaps, e2e.WithData(fmt.Sprint("c", i), strings.Repeat("x", 20<<10)))
	}
	m := c.MultiWatch()
	e2e.Check(t, m.NetConn().(interface{ NetConn() net.Conn }).NetConn().(*net.TCPConn).SetReadBuffer(64<<10))
	m.Subscribe("quiet", e2e.Nodes)
	m.Subscribe("busy", e2e.ConfigMaps)
	m.Expect("busy", "ADDED", "c0")
	witness := c.WatchSocket(e2e.Nodes + "?watch=true")
	c.Create(e2e.Nodes, e2e.Named("n"))
	witness.Expect("ADDED", "n")
	ahead := 0
	for m.Next().ID == "busy" {
		ahead++
	}
	if ahead > backlog/4 {
		t.Errorf("the quiet event came after %d of %d busy ones", ahead, backlog)
	}
}

func TestAnyWatchSocketTakesCompressionAndTablesWithoutAHeader(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	var received atomic.Int64
	dial := func(path string) *websocket.Conn {
		dialer := websocket.Dialer{TLSClientConfig: c.TLS, EnableCompression: true,
			NetDialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return countingConn{conn, &received}, err
			}}
		conn, response, err := dialer.DialContext(t.Context(), "wss://"+c.Address()+path, c.Header())
		e2e.Check(t, err)
		t.Cleanup(func() { response.Body.Close(); conn.Close() })
		e2e.Check(t, conn.SetReadDeadline(time.Now().Add(e2e.Timeout)))
		return conn
	}
	value := strings.Repeat("text ", 100<<10)
	c.Create(e2e.ConfigMaps, e2e.WithData("x", value))
	single, m := dial(e2e.ConfigMaps+"?watch=true"), e2e.MultiWatch{Conn: dial("/watch"), T: t}
	m.Subscribe("a", e2e.ConfigMaps)
	var e e2e.Event
	e2e.Check(t, single.ReadJSON(&e))
	e2e.Equal(t, "the values are whole", e.Object.Data["v"] == value && m.Expect("a", "ADDED", "x").Data["v"] == value, true)
	if received.Load() > int64(len(value)/10) {
		t.Errorf("%d bytes came for two values of %d", received.Load(), len(value))
	}

	m.Subscribe("t", e2e.ConfigMaps+"?as=Table")
	for _, conn := range []*websocket.Conn{m.Conn, dial(e2e.ConfigMaps + "?watch=true&as=Table")} {
		var e struct{ Object metav1.Table }
		e2e.Check(t, conn.ReadJSON(&e))
		e2e.Equal(t, "table", fmt.Sprint(e.Object.ColumnDefinitions[0].Name, " ", e.Object.Rows[0].Cells[0]), "Name x")
	}

	m.Send(`{"id":"p",%s"ping":true}`, strings.Repeat(" ", 1<<20))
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
