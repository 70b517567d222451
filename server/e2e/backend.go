package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// EchoBackend is a server of the test's own, which describes each request in its reply.
func EchoBackend(w http.ResponseWriter, r *http.Request) {
	switch {
	case websocket.IsWebSocketUpgrade(r):
		upgrader := websocket.Upgrader{Subprotocols: []string{"echo"}}
		socket := Must(upgrader.Upgrade(w, r, nil))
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
		<-time.After(Must(time.ParseDuration(r.URL.RawQuery)))
	default:
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintln(w, r.Method, r.URL.RequestURI(), string(body), r.Header)
		if r.URL.Query().Has("follow") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}
}

// DialOnly sends the connections for one address to a server of the test's, and makes no others.
func DialOnly(address string, to *httptest.Server) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, asked string) (net.Conn, error) {
		if asked != address {
			return nil, fmt.Errorf("nothing is at %s", asked)
		}
		return new(net.Dialer).DialContext(ctx, network, to.Listener.Addr().String())
	}
}
