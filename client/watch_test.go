package client_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client"
)

// scripted answers lists with nothing, and each socket with the next function.
func scripted(t *testing.T, sockets ...http.HandlerFunc) (context.Context, *client.Client) {
	var opened atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !websocket.IsWebSocketUpgrade(r) {
			_, _ = fmt.Fprint(w, `{"kind":"NodeList","metadata":{"resourceVersion":"1"}}`)
		} else if n := int(opened.Add(1)); n <= len(sockets) {
			sockets[n-1](w, r)
		} else {
			t.Error("the watch connected once too often")
			w.WriteHeader(http.StatusTeapot)
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c, err := client.New(client.Config{URL: server.URL, CA: ca})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx, c
}

func onSocket(use func(*websocket.Conn)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			defer conn.Close()
			use(conn)
		}
	}
}

func failing(conn *websocket.Conn, code int) {
	_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"type":"ERROR","object":{"kind":"Status","code":%d}}`, code))
}

func TestAWatchRetriesUntilItsCredentialsAreRevoked(t *testing.T) {
	t.Parallel()
	for code, is := range map[int]func(error) bool{
		http.StatusUnauthorized: apierrors.IsUnauthorized, http.StatusForbidden: apierrors.IsForbidden,
	} {
		ctx, c := scripted(t,
			func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) },
			func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
			onSocket(func(conn *websocket.Conn) { failing(conn, http.StatusInternalServerError) }),
			onSocket(func(conn *websocket.Conn) { failing(conn, code) }))
		var errs []error
		for _, err := range c.Nodes().Watch(ctx, client.WatchOptions{}) {
			errs = append(errs, err)
		}
		if len(errs) != 1 || !is(errs[0]) {
			t.Errorf("got %v, want only a %d", errs, code)
		}
	}
}

func TestAQuietWatchLivesOnPongsAndResumesFromABookmark(t *testing.T) {
	t.Parallel()
	ctx, c := scripted(t,
		onSocket(func(conn *websocket.Conn) {
			pings, answer := 0, conn.PingHandler()
			conn.SetPingHandler(func(data string) error {
				pings++
				if pings < 3 {
					return answer(data)
				}
				_ = conn.WriteMessage(websocket.TextMessage, []byte(`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}`))
				return websocket.ErrCloseSent
			})
			_, _, _ = conn.ReadMessage()
		}),
		func(w http.ResponseWriter, r *http.Request) {
			if got := r.URL.Query()["resourceVersion"]; !slices.Equal(got, []string{"7"}) {
				t.Errorf("resumed from %v", got)
			}
			w.WriteHeader(http.StatusForbidden)
		})
	for _, err := range c.Nodes().Watch(ctx, client.WatchOptions{PingInterval: time.Second}) {
		if !apierrors.IsForbidden(err) {
			t.Errorf("got %v", err)
		}
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	ctx, c := scripted(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) })
	for _, err := range c.Nodes().Watch(ctx, client.WatchOptions{}) {
		if err == nil || err.Error() != "the server answered 302 Found" {
			t.Errorf("got %v", err)
		}
	}
}
