package e2e

import (
	"bufio"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server"
)

// backend is a server of the test's own, which describes each request in its reply.
func backend(w http.ResponseWriter, r *http.Request) {
	switch {
	case websocket.IsWebSocketUpgrade(r):
		upgrader := websocket.Upgrader{Subprotocols: []string{"echo"}}
		socket := must(upgrader.Upgrade(w, r, nil))
		defer socket.Close()
		for message := []byte(fmt.Sprint(r.Header)); socket.WriteMessage(websocket.TextMessage, message) == nil; {
			var err error
			if _, message, err = socket.ReadMessage(); err != nil {
				return
			}
		}
	case r.URL.Path == "/moved":
		http.Redirect(w, r, "/new?a=b", http.StatusFound)
	case strings.Contains(r.URL.Path, "waiting"):
		http.Error(w, "not started", http.StatusBadRequest)
	case r.URL.Path == "/after":
		_, _ = io.ReadAll(r.Body)
		<-time.After(must(time.ParseDuration(r.URL.RawQuery)))
	default:
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintln(w, r.Method, r.URL.RequestURI(), string(body), r.Header)
		if r.URL.Query().Has("follow") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}
}

// dialOnly sends the connections for one address to a server of the test's, and makes no others.
func dialOnly(address string, to *httptest.Server) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, asked string) (net.Conn, error) {
		if asked != address {
			return nil, fmt.Errorf("nothing is at %s", asked)
		}
		return new(net.Dialer).DialContext(ctx, network, to.Listener.Addr().String())
	}
}

func (c *cluster) checkRelayed(got, wantPrefix string) {
	c.t.Helper()
	if !strings.HasPrefix(got, wantPrefix) || strings.Contains(got, c.config.BearerToken) || strings.Contains(got, "bearer") || strings.Contains(got, "Impersonate") {
		c.t.Fatalf("the backend saw %s, want %s and no credentials", got, wantPrefix)
	}
}

func TestAServiceIsProxiedThroughItsEndpoints(t *testing.T) {
	t.Parallel()
	target := httptest.NewServer(http.HandlerFunc(backend))
	t.Cleanup(target.Close)
	c := start(t, server.Config{Dial: dialOnly("192.0.2.1:8080", target), StallTimeout: 3 * time.Second})
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.create(services, `{"metadata":{"name":"web"},"spec":{"ports":[{"name":"http","port":80},{"name":"down","port":81}]}}`)
	c.create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"web"},"subsets":[{
		"addresses":[{"ip":"192.0.2.1"}],"notReadyAddresses":[{"ip":"192.0.2.2"}],"ports":[{"name":"http","port":8080},{"name":"down","port":8081}]}]}`)
	const proxy = services + "/web:http/proxy"

	for _, client := range []*cluster{c, c.overHTTP2()} {
		for _, path := range []string{"/", "/a//b/", "/a%2Fb/status?watch=true&x=%20", "/a?x=1;y=100%"} {
			c.checkRelayed(string(client.expect(http.StatusOK, http.MethodGet, proxy+path, "", "Impersonate-User: x", "Impersonate-Group: system:masters").body), "GET "+path+" ")
		}
		c.checkRelayed(string(client.expect(http.StatusOK, http.MethodPut, services+"/http:web:80/proxy/x", "text").body), "PUT /x text")
		client.expect(http.StatusServiceUnavailable, http.MethodPost, services+"/web:down/proxy/", "text")
	}
	c.expect(http.StatusOK, http.MethodPost, proxy+"/after?4s", "a target that is slow is no client that has stalled")
	equal(t, "redirect", c.expect(http.StatusFound, http.MethodGet, proxy+"/moved", "").header.Get("Location"), proxy+"/new?a=b")
	equal(t, "redirect", c.expect(http.StatusMovedPermanently, http.MethodGet, proxy+"?a=b", "").header.Get("Location"), proxy+"/?a=b")
	c.expect(http.StatusUnauthorized, http.MethodGet, proxy+"/", "", "Authorization:")

	socket := c.socket(proxy+"/socket", "Authorization:", "Sec-WebSocket-Protocol: echo, "+tokenProtocol(c.config.BearerToken))
	equal(t, "subprotocol", socket.Subprotocol(), "echo")
	check(t, socket.WriteMessage(websocket.TextMessage, []byte("hello")))
	for _, want := range []string{"map[", "hello"} {
		_, message, err := socket.ReadMessage()
		check(t, err)
		c.checkRelayed(string(message), want)
	}
	c.stop()
	if _, _, err := socket.ReadMessage(); err == nil {
		t.Error("the socket outlived the server")
	}
}

func TestLogsComeFromTheKubeletOnlyIfItsAddressIsAllowed(t *testing.T) {
	t.Parallel()
	kubelet := httptest.NewUnstartedServer(http.HandlerFunc(backend))
	kubelet.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)
	kubelet.StartTLS()
	t.Cleanup(kubelet.Close)
	withPod := func(config server.Config) *cluster {
		c := start(t, config)
		c.create(nodes, fmt.Sprintf(`{"metadata":{"name":"board"},"status":{"addresses":[{"type":"InternalIP","address":"127.0.0.1"}],
			"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`, kubelet.Listener.Addr().(*net.TCPAddr).Port))
		c.runPod("web", "192.0.2.1", 80)
		return c
	}
	c := withPod(server.Config{ProxyAllowLinkLocal: true})
	for _, path := range []string{pods + "/web/log", nodes + "/board/proxy/healthz"} {
		equal(t, "refusal", strings.Contains(c.expect(http.StatusBadRequest, http.MethodGet, path, "").at("message"), "loopback"), true)
	}

	ownCA := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: kubelet.Certificate().Raw})))
	c = withPod(server.Config{ProxyAllowLoopback: true, KubeletCA: ownCA})
	c.checkRelayed(string(c.read("/api/v1/minions/board/proxy/healthz").body), "GET /healthz ")
	c.checkRelayed(string(c.read(pods+"/web/log?tailLines=2&other=x").body), "GET /containerLogs/default/web/a?tailLines=2 ")
	following, err := c.open(http.MethodGet, pods+"/web/log?follow=true", nil)
	check(t, err)
	defer following.Body.Close()
	c.checkRelayed(must(bufio.NewReader(following.Body).ReadString('\n')), "GET /containerLogs/default/web/a?follow=true ")
	c.runPod("waiting", "192.0.2.2", 80)
	equal(t, "the kubelet's word", strings.Contains(c.expect(http.StatusBadRequest, http.MethodGet, pods+"/waiting/log", "").at("message"), "not started"), true)

	otherCA := writeFile(t, string(c.config.CAData))
	withPod(server.Config{ProxyAllowLoopback: true, KubeletCA: otherCA}).expect(http.StatusServiceUnavailable, http.MethodGet, pods+"/web/log", "")
}
