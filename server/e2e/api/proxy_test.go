package api

import (
	"bufio"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func checkRelayed(c *e2e.Cluster, got, wantPrefix string) {
	c.T.Helper()
	if !strings.HasPrefix(got, wantPrefix) || strings.Contains(got, c.Config.BearerToken) ||
		strings.Contains(got, "bearer") || strings.Contains(got, "Impersonate") {
		c.T.Fatalf("the backend saw %s, want %s and no credentials", got, wantPrefix)
	}
}

func TestAServiceIsProxiedThroughItsEndpoints(t *testing.T) {
	t.Parallel()
	target := httptest.NewServer(http.HandlerFunc(e2e.EchoBackend))
	t.Cleanup(target.Close)
	c := e2e.Start(t, server.Config{Dial: e2e.DialOnly("192.0.2.1:8080", target), StallTimeout: 3 * time.Second})
	c.HTTP.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.Create(e2e.Services, `{"metadata":{"name":"web"},"spec":{"ports":[{"name":"http","port":80},{"name":"down","port":81}]}}`)
	c.Create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"web"},"subsets":[{
		"addresses":[{"ip":"192.0.2.1"}],"notReadyAddresses":[{"ip":"192.0.2.2"}],
		"ports":[{"name":"http","port":8080},{"name":"down","port":8081}]}]}`)
	const proxy = e2e.Services + "/web:http/proxy"

	for _, client := range []*e2e.Cluster{c, c.OverHTTP2()} {
		for _, path := range []string{"/", "/a//b/", "/a%2Fb/status?watch=true&x=%20", "/a?x=1;y=100%"} {
			checkRelayed(c, string(client.Expect(http.StatusOK, http.MethodGet, proxy+path, "", "Impersonate-User: x",
				"Impersonate-Group: system:masters").Body), "GET "+path+" ")
		}
		checkRelayed(c, string(client.Expect(http.StatusOK, http.MethodPut, e2e.Services+"/http:web:80/proxy/x", "text").Body),
			"PUT /x text")
		client.Expect(http.StatusServiceUnavailable, http.MethodPost, e2e.Services+"/web:down/proxy/", "text")
	}
	c.Expect(http.StatusOK, http.MethodPost, proxy+"/after?4s", "a target that is slow is no client that has stalled")
	e2e.Equal(t, "redirect", c.Expect(http.StatusFound, http.MethodGet, proxy+"/moved", "").Header.Get("Location"), proxy+"/new?a=b")
	e2e.Equal(t, "redirect", c.Expect(http.StatusMovedPermanently, http.MethodGet, proxy+"?a=b", "").Header.Get("Location"), proxy+"/?a=b")
	c.Expect(http.StatusUnauthorized, http.MethodGet, proxy+"/", "", "Authorization:")

	socket := c.Socket(proxy+"/socket", "Authorization:", "Sec-WebSocket-Protocol: echo, "+e2e.TokenProtocol(c.Config.BearerToken))
	e2e.Equal(t, "subprotocol", socket.Subprotocol(), "echo")
	e2e.Check(t, socket.WriteMessage(websocket.TextMessage, []byte("hello")))
	for _, want := range []string{"map[", "hello"} {
		_, message, err := socket.ReadMessage()
		e2e.Check(t, err)
		checkRelayed(c, string(message), want)
	}
	c.Stop()
	if _, _, err := socket.ReadMessage(); err == nil {
		t.Error("the socket outlived the server")
	}
}

func TestLogsComeFromTheKubeletOnlyIfItsAddressIsAllowed(t *testing.T) {
	t.Parallel()
	kubelet := httptest.NewUnstartedServer(http.HandlerFunc(e2e.EchoBackend))
	kubelet.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)
	kubelet.StartTLS()
	t.Cleanup(kubelet.Close)
	withPod := func(config server.Config) *e2e.Cluster {
		c := e2e.Start(t, config)
		c.Create(e2e.Nodes, fmt.Sprintf(`{"metadata":{"name":"board"},"status":{"addresses":[{"type":"InternalIP","address":"127.0.0.1"}],
			"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`, kubelet.Listener.Addr().(*net.TCPAddr).Port))
		c.RunPod("web", "192.0.2.1", 80)
		return c
	}
	c := withPod(server.Config{ProxyAllowLinkLocal: true})
	for _, path := range []string{e2e.Pods + "/web/log", e2e.Nodes + "/board/proxy/healthz"} {
		e2e.Equal(t, "refusal", strings.Contains(c.Expect(http.StatusBadRequest, http.MethodGet, path, "").At("message"), "loopback"), true)
	}

	ownCA := e2e.WriteFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: kubelet.Certificate().Raw})))
	c = withPod(server.Config{ProxyAllowLoopback: true, KubeletCA: ownCA})
	checkRelayed(c, string(c.Read("/api/v1/minions/board/proxy/healthz").Body), "GET /healthz ")
	checkRelayed(c, string(c.Read(e2e.Pods+"/web/log?tailLines=2&other=x").Body), "GET /containerLogs/default/web/a?tailLines=2 ")
	following, err := c.Open(http.MethodGet, e2e.Pods+"/web/log?follow=true", nil)
	e2e.Check(t, err)
	defer following.Body.Close()
	checkRelayed(c, e2e.Must(bufio.NewReader(following.Body).ReadString('\n')), "GET /containerLogs/default/web/a?follow=true ")
	c.RunPod("waiting", "192.0.2.2", 80)
	e2e.Equal(t, "the kubelet's word",
		strings.Contains(c.Expect(http.StatusBadRequest, http.MethodGet, e2e.Pods+"/waiting/log", "").At("message"), "not started"), true)

	otherCA := e2e.WriteFile(t, string(c.Config.CAData))
	withPod(server.Config{ProxyAllowLoopback: true, KubeletCA: otherCA}).
		Expect(http.StatusServiceUnavailable, http.MethodGet, e2e.Pods+"/web/log", "")
}
