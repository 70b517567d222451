package transport

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// maxMessageBytes is far above the largest object.
const maxMessageBytes = 64 << 20

// upgrader dials as a RoundTripper, so that a websocket gets its credentials just as a request does.
type upgrader struct{ dialer *websocket.Dialer }

// upgraded is the body of a reply that has become a websocket.
type upgraded struct {
	io.ReadCloser
	conn *websocket.Conn
}

func (u upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	target := *request.URL
	target.Scheme = strings.Replace(target.Scheme, "http", "ws", 1)
	type result struct {
		response *http.Response
		err      error
	}
	// The dialer does not notice a cancellation while it waits for the reply, so it is left to its timeout.
	ctx, done := request.Context(), make(chan result)
	go func() {
		conn, response, err := u.dialer.DialContext(ctx, target.String(), request.Header) //nolint:bodyclose // the caller closes it
		if conn != nil {
			response.Body = upgraded{response.Body, conn}
		}
		if response != nil {
			err = nil
		}
		select {
		case done <- result{response, err}:
		case <-ctx.Done():
			if conn != nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case got := <-done:
		return got.response, got.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Socket is a websocket that detects a dead connection. One goroutine may read while another writes.
// Pings are sent and answered only during a Read.
type Socket struct {
	client       *Client
	server       *url.URL
	conn         *websocket.Conn
	pingInterval time.Duration
	pinger       *time.Timer
	ctx          context.Context
	cancel       context.CancelCauseFunc
	hasReceived  atomic.Bool // since checkServer last ran
}

// Dial opens a websocket that lasts until ctx ends or it is closed. A refusal is an *apierrors.StatusError.
// After pingInterval of silence the server is pinged, and after twice that Read fails. Zero is the default.
func (c *Client) Dial(ctx context.Context, r Request, pingInterval time.Duration) (*Socket, error) {
	return tryEachServer(ctx, c, func(server *url.URL) (*Socket, error) { return c.dial(ctx, server, r, pingInterval) })
}

func (c *Client) dial(ctx context.Context, server *url.URL, r Request, pingInterval time.Duration) (*Socket, error) {
	response, err := send(ctx, c.upgrades, server, r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, ok := response.Body.(upgraded)
	if !ok {
		return nil, ErrorFromResponse(response)
	}
	s := &Socket{client: c, server: server, conn: body.conn, pingInterval: cmp.Or(max(pingInterval, 0), DefaultPingInterval)}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(s.ctx, func() { _ = s.conn.Close() })
	if len(c.servers) > 1 {
		go s.checkServer()
	}
	s.pinger = time.AfterFunc(s.pingInterval, func() { s.writeControl(websocket.PingMessage, nil) })
	s.conn.SetReadLimit(maxMessageBytes)
	s.conn.SetPongHandler(func(string) error { return s.extendDeadline() })
	s.conn.SetPingHandler(func(data string) error {
		s.writeControl(websocket.PongMessage, []byte(data))
		return s.extendDeadline()
	})
	return s, nil
}

// checkServer ends a quiet socket whose server has lost its database, if another has not.
func (s *Socket) checkServer() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(s.pingInterval):
		}
		if !s.hasReceived.Swap(false) && s.client.failOverIfNotReady(s.ctx, s.server) {
			s.cancel(fmt.Errorf("%s is not ready, and another server is", s.server))
		}
	}
}

// writeControl leaves a failure for Read to find.
func (s *Socket) writeControl(kind int, data []byte) {
	_ = s.conn.WriteControl(kind, data, time.Now().Add(s.pingInterval))
}

func (s *Socket) extendDeadline() error {
	s.pinger.Reset(s.pingInterval)
	return s.conn.SetReadDeadline(time.Now().Add(2 * s.pingInterval))
}

// Read returns the next message. A close by the server is a *websocket.CloseError.
func (s *Socket) Read() ([]byte, error) {
	defer s.pinger.Stop()
	message, err := s.read()
	switch {
	case err == nil:
		s.hasReceived.Store(true)
	case s.ctx.Err() != nil:
		err = context.Cause(s.ctx)
	case os.IsTimeout(err):
		s.client.failOver(s.server)
		err = fmt.Errorf("the server has been silent for %v: %w", 2*s.pingInterval, os.ErrDeadlineExceeded)
	}
	return message, err
}

func (s *Socket) read() ([]byte, error) {
	if err := s.extendDeadline(); err != nil {
		return nil, err
	}
	_, message, err := s.conn.NextReader()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(deadlineReader{message, s})
}

// deadlineReader counts each part of a message as a sign of life, since a large one can take long on a slow network.
type deadlineReader struct {
	message io.Reader
	socket  *Socket
}

func (p deadlineReader) Read(into []byte) (int, error) {
	if err := p.socket.extendDeadline(); err != nil {
		return 0, err
	}
	return p.message.Read(into)
}

// Write sends a text message.
func (s *Socket) Write(message []byte) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(2 * s.pingInterval)); err != nil {
		return err
	}
	return s.conn.WriteMessage(websocket.TextMessage, message)
}

// Close ends the connection.
func (s *Socket) Close() {
	s.cancel(nil)
	s.pinger.Stop()
	_ = s.conn.Close()
}
