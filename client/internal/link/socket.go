package link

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
	type outcome struct {
		response *http.Response
		err      error
	}
	// The dialer does not notice a cancellation while it waits for the reply, so it is left to its timeout.
	ctx, done := request.Context(), make(chan outcome)
	go func() {
		conn, response, err := u.dialer.DialContext(ctx, target.String(), request.Header) //nolint:bodyclose // the caller closes it
		if conn != nil {
			response.Body = upgraded{response.Body, conn}
		}
		if response != nil {
			err = nil
		}
		select {
		case done <- outcome{response, err}:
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

// Socket is a websocket that notices a dead link. One goroutine may read while another writes.
// Pings are sent and answered only during a Read.
type Socket struct {
	link         *Link
	server       *url.URL
	conn         *websocket.Conn
	pingInterval time.Duration
	pinger       *time.Timer
	life         context.Context
	end          context.CancelCauseFunc
	hasNews      atomic.Bool // since the server was last looked at
}

// Dial opens a websocket that lasts until ctx ends or it is closed. A refusal is an *apierrors.StatusError.
// After pingInterval of silence the server is pinged, and after twice that Read fails. Zero is the default.
func (l *Link) Dial(ctx context.Context, r Request, pingInterval time.Duration) (*Socket, error) {
	return inTurn(ctx, l, func(server *url.URL) (*Socket, error) { return l.dial(ctx, server, r, pingInterval) })
}

func (l *Link) dial(ctx context.Context, server *url.URL, r Request, pingInterval time.Duration) (*Socket, error) {
	response, err := send(ctx, l.upgrades, server, r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, ok := response.Body.(upgraded)
	if !ok {
		return nil, Refusal(response)
	}
	s := &Socket{link: l, server: server, conn: body.conn, pingInterval: cmp.Or(max(pingInterval, 0), DefaultPingInterval)}
	s.life, s.end = context.WithCancelCause(ctx)
	context.AfterFunc(s.life, func() { _ = s.conn.Close() })
	if len(l.servers) > 1 {
		go s.checkServer()
	}
	s.pinger = time.AfterFunc(s.pingInterval, func() { s.control(websocket.PingMessage, nil) })
	s.conn.SetReadLimit(maxMessageBytes)
	s.conn.SetPongHandler(func(string) error { return s.heard() })
	s.conn.SetPingHandler(func(data string) error {
		s.control(websocket.PongMessage, []byte(data))
		return s.heard()
	})
	return s, nil
}

// checkServer ends a quiet socket whose server has lost its database, if another has not.
func (s *Socket) checkServer() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(s.pingInterval):
		}
		if !s.hasNews.Swap(false) && s.link.leaveIfCutOff(s.life, s.server) {
			s.end(fmt.Errorf("%s is not ready, and another server is", s.server))
		}
	}
}

// control leaves a failure for Read to find.
func (s *Socket) control(kind int, data []byte) {
	_ = s.conn.WriteControl(kind, data, time.Now().Add(s.pingInterval))
}

func (s *Socket) heard() error {
	s.pinger.Reset(s.pingInterval)
	return s.conn.SetReadDeadline(time.Now().Add(2 * s.pingInterval))
}

// Read returns the next message. A close by the server is a *websocket.CloseError.
func (s *Socket) Read() ([]byte, error) {
	defer s.pinger.Stop()
	message, err := s.read()
	switch {
	case err == nil:
		s.hasNews.Store(true)
	case s.life.Err() != nil:
		err = context.Cause(s.life)
	case os.IsTimeout(err):
		s.link.passOver(s.server)
		err = fmt.Errorf("the server has been silent for %v: %w", 2*s.pingInterval, os.ErrDeadlineExceeded)
	}
	return message, err
}

func (s *Socket) read() ([]byte, error) {
	if err := s.heard(); err != nil {
		return nil, err
	}
	_, message, err := s.conn.NextReader()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(progress{message, s})
}

// progress counts each part of a message as a sign of life, since a large one can take long on a poor link.
type progress struct {
	message io.Reader
	socket  *Socket
}

func (p progress) Read(into []byte) (int, error) {
	if err := p.socket.heard(); err != nil {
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
	s.end(nil)
	s.pinger.Stop()
	_ = s.conn.Close()
}
