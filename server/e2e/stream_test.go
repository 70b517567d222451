package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

type event struct {
	Type   string
	Object object
}

// stream is a watch on any transport. Its next returns io.EOF only for a clean end.
type stream struct {
	t     *testing.T
	next  func() (event, error)
	close func()
}

type transport struct {
	name string
	try  func(c *cluster, path string, headers ...string) (*stream, error)
}

func (via transport) open(c *cluster, path string, headers ...string) *stream {
	c.t.Helper()
	w, err := via.try(c, path, headers...)
	check(c.t, err)
	return w
}

func transports() []transport {
	return []transport{
		{"websocket", (*cluster).trySocket},
		{"HTTP1", (*cluster).tryHTTP},
		{"HTTP2", func(c *cluster, path string, headers ...string) (*stream, error) {
			return c.overHTTP2().tryHTTP(path, headers...)
		}},
	}
}

// onEachTransport runs a test once for each, in parallel.
func onEachTransport(t *testing.T, test func(*testing.T, transport)) {
	t.Parallel()
	for _, via := range transports() {
		t.Run(via.name, func(t *testing.T) {
			t.Parallel()
			test(t, via)
		})
	}
}

// dial returns the status code too, which tells why a handshake failed.
func (c *cluster) dial(path string, headers ...string) (*websocket.Conn, int, error) {
	dialer := websocket.Dialer{TLSClientConfig: c.tls}
	conn, response, err := dialer.DialContext(c.t.Context(), "wss://"+c.address()+path, c.header(headers...))
	if response == nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	if err == nil {
		c.t.Cleanup(func() { conn.Close() })
		err = conn.SetReadDeadline(time.Now().Add(patience))
	}
	return conn, response.StatusCode, err
}

func (c *cluster) socket(path string, headers ...string) *websocket.Conn {
	c.t.Helper()
	conn, _, err := c.dial(path, headers...)
	check(c.t, err)
	return conn
}

func (c *cluster) watchSocket(path string) *stream {
	c.t.Helper()
	return transport{try: (*cluster).trySocket}.open(c, path)
}

func (c *cluster) trySocket(path string, headers ...string) (*stream, error) {
	conn, _, err := c.dial(path, headers...)
	if err != nil {
		return nil, err
	}
	return &stream{t: c.t, close: func() { conn.Close() }, next: func() (e event, err error) {
		kind, frame, err := conn.ReadMessage()
		switch {
		case websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseGoingAway):
			return e, io.EOF
		case err != nil:
			return e, err
		case kind != websocket.TextMessage || bytes.IndexByte(frame, '\n') != len(frame)-1:
			return e, fmt.Errorf("not one line of text: %.200q", frame)
		}
		return e, json.Unmarshal(frame, &e)
	}}, nil
}

func (c *cluster) watchHTTP(path string, headers ...string) *stream {
	c.t.Helper()
	return transport{try: (*cluster).tryHTTP}.open(c, path, headers...)
}

func (c *cluster) tryHTTP(path string, headers ...string) (*stream, error) {
	response, err := c.open(http.MethodGet, path, nil, headers...)
	if err != nil {
		return nil, err
	}
	c.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the watch of %s got %s", path, response.Status)
	}
	decoder := json.NewDecoder(response.Body)
	return &stream{t: c.t, close: func() { response.Body.Close() }, next: func() (e event, err error) { return e, decoder.Decode(&e) }}, nil
}

func (s *stream) expect(kind, name string) object {
	s.t.Helper()
	e, err := s.next()
	check(s.t, err)
	equal(s.t, "event", e.Type+" "+e.Object.Metadata.Name, kind+" "+name)
	return e.Object
}

func (s *stream) expectEnd() {
	s.t.Helper()
	if e, err := s.next(); !errors.Is(err, io.EOF) {
		s.t.Fatalf("got %+v, %v; want a clean end", e, err)
	}
}

func (s *stream) expectFailure(code int) {
	s.t.Helper()
	equal(s.t, "code of the error", s.expect("ERROR", "").Code, code)
	s.expectEnd()
}

func tokenProtocol(token string) string {
	return "base64url.bearer.authorization.k8s.io." + base64.RawURLEncoding.EncodeToString([]byte(token))
}
