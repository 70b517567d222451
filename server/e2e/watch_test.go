package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
)

func TestAWatchResumesWithoutAGapAcrossARestart(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		config := server.Config{DataDir: t.TempDir()}
		c := start(t, config)
		w := via.open(c, nodes+"?watch=true&resourceVersion="+c.create(nodes, named("before")).version())
		c.create(nodes, named("a"))
		seen := w.expect("ADDED", "a")
		w.close()

		c.patch(nodes+"/a", `{"spec":{"unschedulable":true}}`)
		bystander := via.open(c, configMaps+"?watch=true")
		c.stop()
		bystander.expectEnd()
		c = start(t, config)
		c.remove(nodes + "/a")

		w = via.open(c, nodes+"?watch=1&resourceVersion="+seen.version())
		modified, deleted := w.expect("MODIFIED", "a"), w.expect("DELETED", "a")
		equal(t, "the deletion has a later revision", deleted.revision() > modified.revision(), true)
		equal(t, "version of a live event", c.create(nodes, named("b")).version(), w.expect("ADDED", "b").version())
	})
}

func TestEveryWatchPathSelectsWhatItNames(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{})
		from := "resourceVersion=" + c.get(nodes).version()
		c.create("/api/v1/namespaces/kube-public/configmaps", named("elsewhere"))
		for _, name := range []string{"first", "second"} {
			c.create(configMaps, named(name))
			c.create(nodes, named(name))
		}
		for path, want := range map[string]string{
			"/api/v1/configmaps?watch=true&":                                            "elsewhere",
			"/api/v1/configmaps?watch=true&fieldSelector=metadata.namespace%3Ddefault&": "first",
			configMaps + "?watch=true&":                                                 "first",
			configMaps + "?watch=true&fieldSelector=metadata.name%3Dsecond&":            "second",
			"/api/v1/watch/configmaps?":                                                 "elsewhere",
			"/api/v1/watch/namespaces/default/configmaps?":                              "first",
			"/api/v1/watch/namespaces/default/configmaps/second?":                       "second",
			"/api/v1/watch/nodes?":                                                      "first",
			"/api/v1/watch/nodes/second?":                                               "second",
		} {
			via.open(c, path+from).expect("ADDED", want)
		}
		via.open(c, "/api/v1/watch/namespaces/kube-public").expect("ADDED", "kube-public")
	})
}

func TestAnObjectEntersAndLeavesASelector(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{})
		c.create(nodes, named("n"))
		byLabel := via.open(c, nodes+"?watch=true&labelSelector=zone%3Da")
		byField := via.open(c, nodes+"?watch=true&fieldSelector=spec.unschedulable%3Dtrue")
		c.patch(nodes+"/n", `{"metadata":{"labels":{"zone":"a"}},"spec":{"unschedulable":true}}`)
		c.patch(nodes+"/n", `{"metadata":{"labels":{"other":"x"}}}`)
		left := c.patch(nodes+"/n", `{"metadata":{"labels":{"zone":"b"}},"spec":{"unschedulable":false}}`)
		for _, w := range []*stream{byLabel, byField} {
			w.expect("ADDED", "n")
			w.expect("MODIFIED", "n")
			deleted := w.expect("DELETED", "n")
			equal(t, "label in the previous body", deleted.Metadata.Labels["zone"], "a")
			equal(t, "version", deleted.version(), left.version())
		}
	})
}

func TestInitialEventsComeOldestFirstAndEndWithABookmark(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		const streaming = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
		c := start(t, server.Config{})
		old := c.create(nodes, named("z"))
		c.create(nodes, named("a"))
		head := c.create(configMaps, named("unrelated")).version()
		var watches []*stream
		for _, query := range []string{"", "resourceVersion=0", streaming, streaming + "&resourceVersion=" + old.version()} {
			with, without := via.open(c, nodes+"?watch=true&allowWatchBookmarks=true&"+query), via.open(c, nodes+"?watch=true&"+query)
			for _, w := range []*stream{with, without} {
				w.expect("ADDED", "z")
				w.expect("ADDED", "a")
			}
			end := with.expect("BOOKMARK", "")
			equal(t, "bookmark", end.Kind+end.version()+end.Metadata.Annotations[metav1.InitialEventsAnnotationKey], "Node"+head+"true")
			watches = append(watches, with, without)
		}
		watches = append(watches, via.open(c, nodes+"?watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"))
		c.create(nodes, named("later"))
		for _, w := range watches {
			w.expect("ADDED", "later")
		}
	})
}

func TestAWatchEndsCleanlyAtItsTimeout(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{})
		w := via.open(c, nodes+"?watch=true&timeoutSeconds=1&allowWatchBookmarks=true&resourceVersion="+c.get(nodes).version())
		w.expect("BOOKMARK", "")
		w.expectEnd()
		via.open(start(t, server.Config{MinRequestTimeout: 20 * time.Millisecond}), nodes+"?watch=true").expectEnd()
	})
}

func TestBookmarksCarryAQuietWatchPastCompaction(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{HistoryAge: 50 * time.Millisecond})
		old := c.create(configMaps, withData("busy", "1")).version()
		w := via.open(c, nodes+"?watch=true&allowWatchBookmarks=true&resourceVersion="+old)
		head := c.patch(configMaps+"/busy", withData("busy", "2"))
		bookmark := w.expect("BOOKMARK", "")
		for bookmark.revision() < head.revision() {
			bookmark = w.expect("BOOKMARK", "")
		}
		c.awaitCompacted(old)

		via.open(c, nodes+"?watch=true&resourceVersion="+old).expectFailure(http.StatusGone)
		c.create(nodes, named("n"))
		via.open(c, nodes+"?watch=true&resourceVersion="+bookmark.version()).expect("ADDED", "n")
	})
}

func TestAVersionFromTheFutureMakesTheClientListAgain(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{})
		via.open(c, nodes+"?watch=true&resourceVersion=18446744073709551615").expectFailure(http.StatusGone)
		via.open(c, nodes+"?watch=true&resourceVersion=999&sendInitialEvents=true&resourceVersionMatch=NotOlderThan").expectFailure(http.StatusGatewayTimeout)
	})
}

func TestOnlyTheFirstTableOfAWatchHasColumns(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.create(nodes, named("a"))
	c.create(nodes, named("b"))
	conn := c.socket(nodes+"?watch=true", headerForms()["table"])
	for i, name := range []string{"a", "b"} {
		var e struct{ Object metav1.Table }
		check(t, conn.ReadJSON(&e))
		equal(t, "has columns", len(e.Object.ColumnDefinitions) > 0, i == 0)
		equal[any](t, "first cell", e.Object.Rows[0].Cells[0], name)
	}
}

func TestSocketHandshakes(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const protocols, anonymous = "Sec-WebSocket-Protocol: ", "Authorization:"
	token := tokenProtocol(c.config.BearerToken)
	for name, handshake := range map[string]struct {
		query    string
		headers  []string
		code     int
		protocol string
	}{
		"no origin":               {code: 101},
		"foreign origin":          {headers: []string{"Origin: https://example.com"}, code: 101},
		"any one subprotocol":     {headers: []string{protocols + "chat"}, code: 101, protocol: "chat"},
		"two subprotocols":        {headers: []string{protocols + "a, b"}, code: 400},
		"token in a subprotocol":  {headers: []string{anonymous, protocols + token + ", chat"}, code: 101, protocol: "chat"},
		"token alone":             {headers: []string{anonymous, protocols + token}, code: 401},
		"wrong token":             {headers: []string{anonymous, protocols + tokenProtocol("wrong") + ", chat"}, code: 401},
		"no token":                {headers: []string{anonymous}, code: 401},
		"malformed version":       {query: "&resourceVersion=abc", code: 400},
		"an encoding not offered": {headers: []string{"Accept: application/yaml"}, code: 406},
	} {
		conn, code, _ := c.dial(nodes+"?watch=true"+handshake.query, handshake.headers...)
		equal(t, name, code, handshake.code)
		if conn != nil {
			equal(t, name, conn.Subprotocol(), handshake.protocol)
		}
	}
	c.expect(http.StatusBadRequest, http.MethodGet, nodes+"?watch=true", "", "Connection: upgrade", "Upgrade: websocket")
}

func TestSocketsArePingedAndASilentPeerIsDroppedWithACloseFrame(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{PingInterval: 400 * time.Millisecond})
	late := c.socket(nodes + "?watch=true")
	answering, silent := c.watchSocket(nodes+"?watch=true"), c.socket(nodes+"?watch=true")
	heard := make(chan error)
	go func() {
		_, err := answering.next()
		heard <- err
	}()
	pings := 0
	silent.SetPingHandler(func(string) error {
		pings++
		return nil
	})
	if _, _, err := silent.ReadMessage(); !websocket.IsCloseError(err, websocket.ClosePolicyViolation) || pings == 0 {
		t.Errorf("got %v after %d pings", err, pings)
	}
	// This one has read nothing so far. Its late answers must not cost it the close frame.
	if _, _, err := late.ReadMessage(); !websocket.IsCloseError(err, websocket.ClosePolicyViolation) {
		t.Errorf("the late peer got %v", err)
	}
	c.create(nodes, named("n"))
	check(t, <-heard)
}

func TestWhatAPeerSendsIsAnswered(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	conn := c.socket(nodes + "?watch=true")
	pong := ""
	conn.SetPongHandler(func(text string) error {
		pong = text
		return nil
	})
	check(t, conn.WriteMessage(websocket.TextMessage, []byte("ignored")))
	check(t, conn.WriteMessage(websocket.PingMessage, []byte("there?")))
	check(t, conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")))
	if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseNormalClosure) || pong != "there?" {
		t.Errorf("got %v after the pong %q", err, pong)
	}

	conn = c.socket(nodes + "?watch=true")
	check(t, conn.WriteMessage(websocket.TextMessage, []byte(strings.Repeat("x", 8<<10))))
	if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseMessageTooBig) {
		t.Errorf("got %v", err)
	}
}
