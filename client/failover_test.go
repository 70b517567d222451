package client_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client"
)

// peer is a server that counts its requests. All have the same certificate.
type peer struct {
	*httptest.Server
	requests atomic.Int64
}

func newPeer(t *testing.T, handler http.HandlerFunc) *peer {
	p := new(peer)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		handler(w, r)
	}))
	p.EnableHTTP2, p.TLS, p.Config.ErrorLog = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}, log.New(io.Discard, "", 0)
	p.StartTLS()
	t.Cleanup(p.Close)
	return p
}

func working(w http.ResponseWriter, _ *http.Request) {
	_, _ = fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"}}`)
}

func refusing(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, `{"kind":"Status","code":%d}`, code)
	}
}

// frozenURL takes connections, as the kernel does for a process that has been stopped.
func frozenURL(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return "https://" + listener.Addr().String()
}

const deadURL = "https://127.0.0.1:1"

// untrustedURL has a name that the certificate lacks.
func (p *peer) untrustedURL() string { return strings.Replace(p.URL, "127.0.0.1", "localhost", 1) }

// clientOf trusts the peer's certificate.
func (p *peer) clientOf(t *testing.T, urls ...string) *client.Resource[corev1.Node] {
	c, err := client.New(client.Config{URLs: urls, CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw})})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.CloseIdleConnections)
	return c.Nodes()
}

func TestAWriteGoesPastServersThatHaveNotTakenIt(t *testing.T) {
	t.Parallel()
	unavailable, good := newPeer(t, refusing(http.StatusServiceUnavailable)), newPeer(t, working)
	nodes := good.clientOf(t, deadURL, frozenURL(t), good.untrustedURL(), unavailable.URL, good.URL)
	for range 3 {
		if _, err := nodes.Create(t.Context(), new(corev1.Node)); err != nil {
			t.Fatal(err)
		}
	}
	if passed, served := unavailable.requests.Load(), good.requests.Load(); passed != 1 || served != 3 {
		t.Errorf("the unavailable server got %d requests, and the good one %d", passed, served)
	}
}

func TestAWriteThatMayHaveBeenAppliedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]http.HandlerFunc{
		"a lost connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"half a reply": func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		},
		"a 504":         refusing(http.StatusGatewayTimeout),
		"a proxy's 502": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"a proxy's 503": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	} {
		failing, good := newPeer(t, failure), newPeer(t, working)
		nodes := good.clientOf(t, failing.URL, good.URL)
		_, err := nodes.Patch(t.Context(), "a", client.Patch{Data: []byte("{}")})
		if sent := failing.requests.Load() + good.requests.Load(); !errors.Is(err, client.ErrUnknownOutcome) || sent != 1 {
			t.Errorf("after %s: got %v, and it was sent %d times", name, err, sent)
		}
		if _, err := nodes.Create(t.Context(), new(corev1.Node)); err != nil {
			t.Errorf("after %s the next write got %v", name, err)
		}
		if _, err := good.clientOf(t, failing.URL, good.URL).Get(t.Context(), "a"); err != nil && name != "a 504" {
			t.Errorf("after %s a read got %v", name, err)
		}
	}
}

func TestARefusalIsTheAnswerOfAllServers(t *testing.T) {
	t.Parallel()
	first, second := newPeer(t, refusing(http.StatusConflict)), newPeer(t, working)
	_, err := first.clientOf(t, first.URL, second.URL).Create(t.Context(), new(corev1.Node))
	if !apierrors.IsConflict(err) || errors.Is(err, client.ErrUnknownOutcome) || second.requests.Load() > 0 {
		t.Errorf("got %v, and the second server %d requests", err, second.requests.Load())
	}
}

func TestTheErrorNamesEachServer(t *testing.T) {
	t.Parallel()
	p := newPeer(t, refusing(http.StatusServiceUnavailable))
	_, err := p.clientOf(t, p.untrustedURL(), p.URL, deadURL, p.URL).Create(t.Context(), new(corev1.Node))
	if !apierrors.IsServiceUnavailable(err) || errors.Is(err, client.ErrUnknownOutcome) || p.requests.Load() != 1 {
		t.Fatalf("got %v, after %d requests", err, p.requests.Load())
	}
	for _, url := range []string{p.untrustedURL(), p.URL, deadURL} {
		if !strings.Contains(err.Error(), url) {
			t.Errorf("%q lacks %s", err, url)
		}
	}
}

func TestAShortDeadlineGetsPastASilentServer(t *testing.T) {
	t.Parallel()
	hanging := newPeer(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	good := newPeer(t, working)
	nodes := good.clientOf(t, hanging.URL, good.URL)
	short, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := nodes.Get(short, "a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	long, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := nodes.Get(long, "a"); err != nil {
		t.Fatal(err)
	}
}

func TestAWatchLeavesAServerWithoutADatabaseOnlyForOneThatIsReady(t *testing.T) {
	t.Parallel()
	cutOff := newPeer(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case websocket.IsWebSocketUpgrade(r):
			onSocket(func(conn *websocket.Conn) { _, _, _ = conn.ReadMessage() })(w, r) // which answers pings
		case r.URL.Path == "/readyz":
			w.WriteHeader(http.StatusInternalServerError)
		default:
			working(w, r)
		}
	})
	var probes atomic.Int64
	other := newPeer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			refusing(http.StatusForbidden)(w, r)
		} else if probes.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, err := range other.clientOf(t, cutOff.URL, other.URL).Watch(ctx, client.WatchOptions{PingInterval: time.Second}) {
		if !apierrors.IsForbidden(err) || probes.Load() != 2 {
			t.Errorf("got %v after %d probes", err, probes.Load())
		}
	}
}
