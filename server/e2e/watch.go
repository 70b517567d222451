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

// Event is one event of a watch.
type Event struct {
	Type   string
	Object Object
}

// Stream is a watch on any transport. Its Next returns io.EOF only for a clean end.
type Stream struct {
	T     *testing.T
	Next  func() (Event, error)
	Close func()
}

// Transport is a way to open a watch.
type Transport struct {
	name string
	Try  func(c *Cluster, path string, headers ...string) (*Stream, error)
}

// Open opens a watch that must be accepted.
func (via Transport) Open(c *Cluster, path string, headers ...string) *Stream {
	c.T.Helper()
	w, err := via.Try(c, path, headers...)
	Check(c.T, err)
	return w
}

// Transports returns the websocket, HTTP/1.1 and HTTP/2.
func Transports() []Transport {
	return []Transport{
		{"websocket", (*Cluster).trySocket},
		{"HTTP1", (*Cluster).tryHTTP},
		{"HTTP2", func(c *Cluster, path string, headers ...string) (*Stream, error) {
			return c.OverHTTP2().tryHTTP(path, headers...)
		}},
	}
}

// OnEachTransport runs a test once for each transport, in parallel.
func OnEachTransport(t *testing.T, test func(*testing.T, Transport)) {
	t.Parallel()
	for _, via := range Transports() {
		t.Run(via.name, func(t *testing.T) {
			t.Parallel()
			test(t, via)
		})
	}
}

// Dial opens a websocket. It returns the status code too, which tells why a handshake failed.
func (c *Cluster) Dial(path string, headers ...string) (*websocket.Conn, int, error) {
	dialer := websocket.Dialer{TLSClientConfig: c.TLS}
	conn, response, err := dialer.DialContext(c.T.Context(), "wss://"+c.Address()+path, c.Header(headers...))
	if response == nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	if err == nil {
		c.T.Cleanup(func() { conn.Close() })
		err = conn.SetReadDeadline(time.Now().Add(Timeout))
	}
	return conn, response.StatusCode, err
}

// Socket opens a websocket that must be accepted.
func (c *Cluster) Socket(path string, headers ...string) *websocket.Conn {
	c.T.Helper()
	conn, _, err := c.Dial(path, headers...)
	Check(c.T, err)
	return conn
}

// WatchSocket opens a watch over a websocket.
func (c *Cluster) WatchSocket(path string) *Stream {
	c.T.Helper()
	return Transport{Try: (*Cluster).trySocket}.Open(c, path)
}

func (c *Cluster) trySocket(path string, headers ...string) (*Stream, error) {
	conn, _, err := c.Dial(path, headers...)
	if err != nil {
		return nil, err
	}
	return &Stream{T: c.T, Close: func() { conn.Close() }, Next: func() (e Event, err error) {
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

// WatchHTTP opens a watch over plain HTTP.
func (c *Cluster) WatchHTTP(path string, headers ...string) *Stream {
	c.T.Helper()
	return Transport{Try: (*Cluster).tryHTTP}.Open(c, path, headers...)
}

func (c *Cluster) tryHTTP(path string, headers ...string) (*Stream, error) {
	response, err := c.Open(http.MethodGet, path, nil, headers...)
	if err != nil {
		return nil, err
	}
	c.T.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the watch of %s got %s", path, response.Status)
	}
	decoder := json.NewDecoder(response.Body)
	return &Stream{T: c.T, Close: func() { response.Body.Close() }, Next: func() (e Event, err error) { return e, decoder.Decode(&e) }}, nil
}

// Expect reads one event, and checks its type and object name.
func (s *Stream) Expect(kind, name string) Object {
	s.T.Helper()
	e, err := s.Next()
	Check(s.T, err)
	Equal(s.T, "event", e.Type+" "+e.Object.Metadata.Name, kind+" "+name)
	return e.Object
}

// ExpectEnd checks that the watch ends cleanly, with no further event.
func (s *Stream) ExpectEnd() {
	s.T.Helper()
	if e, err := s.Next(); !errors.Is(err, io.EOF) {
		s.T.Fatalf("got %+v, %v; want a clean end", e, err)
	}
}

// ExpectFailure reads an ERROR event with a code, and then the end of the watch.
func (s *Stream) ExpectFailure(code int) {
	s.T.Helper()
	Equal(s.T, "code of the error", s.Expect("ERROR", "").Code, code)
	s.ExpectEnd()
}

// TokenProtocol returns the websocket subprotocol that carries a token.
func TokenProtocol(token string) string {
	return "base64url.bearer.authorization.k8s.io." + base64.RawURLEncoding.EncodeToString([]byte(token))
}
