package api

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestAWatchResumesWithoutAGapAcrossARestart(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		config := server.Config{DataDir: t.TempDir()}
		c := e2e.Start(t, config)
		w := via.Open(c, e2e.Nodes+"?watch=true&resourceVersion="+c.Create(e2e.Nodes, e2e.Named("before")).Version())
		c.Create(e2e.Nodes, e2e.Named("a"))
		seen := w.Expect("ADDED", "a")
		w.Close()

		c.Patch(e2e.Nodes+"/a", `{"spec":{"unschedulable":true}}`)
		bystander := via.Open(c, e2e.ConfigMaps+"?watch=true")
		c.Stop()
		bystander.ExpectEnd()
		c = e2e.Start(t, config)
		c.Delete(e2e.Nodes + "/a")

		w = via.Open(c, e2e.Nodes+"?watch=1&resourceVersion="+seen.Version())
		modified, deleted := w.Expect("MODIFIED", "a"), w.Expect("DELETED", "a")
		e2e.Equal(t, "the deletion has a later revision", deleted.Revision() > modified.Revision(), true)
		e2e.Equal(t, "version of a live event", c.Create(e2e.Nodes, e2e.Named("b")).Version(), w.Expect("ADDED", "b").Version())
	})
}

func TestEveryWatchPathSelectsWhatItNames(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{})
		from := "resourceVersion=" + c.Get(e2e.Nodes).Version()
		c.Create("/api/v1/namespaces/kube-public/configmaps", e2e.Named("elsewhere"))
		for _, name := range []string{"first", "second"} {
			c.Create(e2e.ConfigMaps, e2e.Named(name))
			c.Create(e2e.Nodes, e2e.Named(name))
		}
		for path, want := range map[string]string{
			"/api/v1/configmaps?watch=true&":                                            "elsewhere",
			"/api/v1/configmaps?watch=true&fieldSelector=metadata.namespace%3Ddefault&": "first",
			e2e.ConfigMaps + "?watch=true&":                                             "first",
			e2e.ConfigMaps + "?watch=true&fieldSelector=metadata.name%3Dsecond&":        "second",
			"/api/v1/watch/configmaps?":                                                 "elsewhere",
			"/api/v1/watch/namespaces/default/configmaps?":                              "first",
			"/api/v1/watch/namespaces/default/configmaps/second?":                       "second",
			"/api/v1/watch/nodes?":                                                      "first",
			"/api/v1/watch/nodes/second?":                                               "second",
		} {
			via.Open(c, path+from).Expect("ADDED", want)
		}
		via.Open(c, "/api/v1/watch/namespaces/kube-public").Expect("ADDED", "kube-public")
	})
}

func TestAnObjectEntersAndLeavesASelector(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{})
		c.Create(e2e.Nodes, e2e.Named("n"))
		byLabel := via.Open(c, e2e.Nodes+"?watch=true&labelSelector=zone%3Da")
		byField := via.Open(c, e2e.Nodes+"?watch=true&fieldSelector=spec.unschedulable%3Dtrue")
		c.Patch(e2e.Nodes+"/n", `{"metadata":{"labels":{"zone":"a"}},"spec":{"unschedulable":true}}`)
		c.Patch(e2e.Nodes+"/n", `{"metadata":{"labels":{"other":"x"}}}`)
		left := c.Patch(e2e.Nodes+"/n", `{"metadata":{"labels":{"zone":"b"}},"spec":{"unschedulable":false}}`)
		for _, w := range []*e2e.Stream{byLabel, byField} {
			w.Expect("ADDED", "n")
			w.Expect("MODIFIED", "n")
			deleted := w.Expect("DELETED", "n")
			e2e.Equal(t, "label in the previous body", deleted.Metadata.Labels["zone"], "a")
			e2e.Equal(t, "version", deleted.Version(), left.Version())
		}
	})
}

func TestInitialEventsComeOldestFirstAndEndWithABookmark(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		const streaming = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
		c := e2e.Start(t, server.Config{})
		old := c.Create(e2e.Nodes, e2e.Named("z"))
		c.Create(e2e.Nodes, e2e.Named("a"))
		head := c.Create(e2e.ConfigMaps, e2e.Named("unrelated")).Version()
		var watches []*e2e.Stream
		for _, query := range []string{"", "resourceVersion=0", streaming, streaming + "&resourceVersion=" + old.Version()} {
			with := via.Open(c, e2e.Nodes+"?watch=true&allowWatchBookmarks=true&"+query)
			without := via.Open(c, e2e.Nodes+"?watch=true&"+query)
			for _, w := range []*e2e.Stream{with, without} {
				w.Expect("ADDED", "z")
				w.Expect("ADDED", "a")
			}
			end := with.Expect("BOOKMARK", "")
			e2e.Equal(t, "bookmark", end.Kind+end.Version()+end.Metadata.Annotations[metav1.InitialEventsAnnotationKey], "Node"+head+"true")
			watches = append(watches, with, without)
		}
		watches = append(watches, via.Open(c, e2e.Nodes+"?watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"))
		c.Create(e2e.Nodes, e2e.Named("later"))
		for _, w := range watches {
			w.Expect("ADDED", "later")
		}
	})
}

func TestAWatchEndsCleanlyAtItsTimeout(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{})
		w := via.Open(c, e2e.Nodes+"?watch=true&timeoutSeconds=1&allowWatchBookmarks=true&resourceVersion="+c.Get(e2e.Nodes).Version())
		w.Expect("BOOKMARK", "")
		w.ExpectEnd()
		via.Open(e2e.Start(t, server.Config{MinRequestTimeout: 20 * time.Millisecond}), e2e.Nodes+"?watch=true").ExpectEnd()
	})
}

func TestBookmarksCarryAQuietWatchPastCompaction(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{HistoryAge: 50 * time.Millisecond})
		old := c.Create(e2e.ConfigMaps, e2e.WithData("busy", "1")).Version()
		w := via.Open(c, e2e.Nodes+"?watch=true&allowWatchBookmarks=true&resourceVersion="+old)
		head := c.Patch(e2e.ConfigMaps+"/busy", e2e.WithData("busy", "2"))
		bookmark := w.Expect("BOOKMARK", "")
		for bookmark.Revision() < head.Revision() {
			bookmark = w.Expect("BOOKMARK", "")
		}
		c.AwaitCompacted(old)

		via.Open(c, e2e.Nodes+"?watch=true&resourceVersion="+old).ExpectFailure(http.StatusGone)
		c.Create(e2e.Nodes, e2e.Named("n"))
		via.Open(c, e2e.Nodes+"?watch=true&resourceVersion="+bookmark.Version()).Expect("ADDED", "n")
	})
}

func TestAVersionFromTheFutureMakesTheClientListAgain(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{})
		via.Open(c, e2e.Nodes+"?watch=true&resourceVersion=18446744073709551615").ExpectFailure(http.StatusGone)
		via.Open(c, e2e.Nodes+"?watch=true&resourceVersion=999&sendInitialEvents=true&resourceVersionMatch=NotOlderThan").
			ExpectFailure(http.StatusGatewayTimeout)
	})
}

func TestOnlyTheFirstTableOfAWatchHasColumns(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, e2e.Named("a"))
	c.Create(e2e.Nodes, e2e.Named("b"))
	conn := c.Socket(e2e.Nodes+"?watch=true", e2e.Headers()["table"])
	for i, name := range []string{"a", "b"} {
		var e struct{ Object metav1.Table }
		e2e.Check(t, conn.ReadJSON(&e))
		e2e.Equal(t, "has columns", len(e.Object.ColumnDefinitions) > 0, i == 0)
		e2e.Equal[any](t, "first cell", e.Object.Rows[0].Cells[0], name)
	}
}

func TestSocketHandshakes(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const protocols, anonymous = "Sec-WebSocket-Protocol: ", "Authorization:"
	token := e2e.TokenProtocol(c.Config.BearerToken)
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
		"wrong token":             {headers: []string{anonymous, protocols + e2e.TokenProtocol("wrong") + ", chat"}, code: 401},
		"no token":                {headers: []string{anonymous}, code: 401},
		"malformed version":       {query: "&resourceVersion=abc", code: 400},
		"an encoding not offered": {headers: []string{"Accept: application/yaml"}, code: 406},
	} {
		conn, code, _ := c.Dial(e2e.Nodes+"?watch=true"+handshake.query, handshake.headers...)
		e2e.Equal(t, name, code, handshake.code)
		if conn != nil {
			e2e.Equal(t, name, conn.Subprotocol(), handshake.protocol)
		}
	}
	c.Expect(http.StatusBadRequest, http.MethodGet, e2e.Nodes+"?watch=true", "", "Connection: upgrade", "Upgrade: websocket")
}

func TestSocketsArePingedAndASilentPeerIsDroppedWithACloseFrame(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{PingInterval: 400 * time.Millisecond})
	late := c.Socket(e2e.Nodes + "?watch=true")
	answering, silent := c.WatchSocket(e2e.Nodes+"?watch=true"), c.Socket(e2e.Nodes+"?watch=true")
	heard := make(chan error)
	go func() {
		_, err := answering.Next()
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
	c.Create(e2e.Nodes, e2e.Named("n"))
	e2e.Check(t, <-heard)
}

func TestWhatAPeerSendsIsAnswered(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	conn := c.Socket(e2e.Nodes + "?watch=true")
	pong := ""
	conn.SetPongHandler(func(text string) error {
		pong = text
		return nil
	})
	e2e.Check(t, conn.WriteMessage(websocket.TextMessage, []byte("ignored")))
	e2e.Check(t, conn.WriteMessage(websocket.PingMessage, []byte("there?")))
	e2e.Check(t, conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")))
	if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseNormalClosure) || pong != "there?" {
		t.Errorf("got %v after the pong %q", err, pong)
	}

	conn = c.Socket(e2e.Nodes + "?watch=true")
	e2e.Check(t, conn.WriteMessage(websocket.TextMessage, []byte(strings.Repeat("x", 8<<10))))
	if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseMessageTooBig) {
		t.Errorf("got %v", err)
	}
}
