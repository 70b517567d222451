package api

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/watchhub"
)

// maxIncomingBytes bounds a message from a watcher, which has nothing to say.
const maxIncomingBytes = 4 << 10

func newUpgrader() websocket.Upgrader {
	return websocket.Upgrader{
		// A socket keeps a tiny read buffer and no write buffer, since events go out as ready-made frames.
		ReadBufferSize:   128,
		WriteBufferPool:  new(sync.Pool),
		HandshakeTimeout: 10 * time.Second,
		// The origin has been judged along with the credential.
		CheckOrigin: func(*http.Request) bool { return true },
	}
}

// overSocket upgrades the connection and returns, which frees the request, its buffers and its deep stack.
func (s *watchStream) overSocket(c *call) error {
	conn, err := s.handler.upgrade(c.exchange)
	if err != nil {
		s.close()
		return err
	}
	k := &socket{stream: s, conn: conn, closedByPeer: make(chan struct{})}
	k.keepOpen = context.AfterFunc(s.handler.watches.grace, k.sever)
	k.pinger.Store(time.AfterFunc(s.handler.PingInterval, k.ping))
	s.hold(c, k.sever)
	go k.read()
	s.onReady(s.handler.senders.NewTask(k.step).Schedule)
	return nil
}

func (h *Handler) upgrade(x *exchange) (*websocket.Conn, error) {
	upgrader := h.upgrader
	if _, upgrader.Subprotocols = subprotocols(x.request); len(upgrader.Subprotocols) > 1 {
		return nil, apierrors.NewBadRequest("a watch takes at most one subprotocol beside the token")
	}
	x.streamed = true
	upgrader.Error = func(http.ResponseWriter, *http.Request, int, error) { x.streamed = false }
	conn, err := upgrader.Upgrade(x.writer, x.request, nil)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return conn, nil
}

// socket is a watch on a websocket. A goroutine of its own reads, the dispatcher writes, and a timer pings.
type socket struct {
	stream       *watchStream
	conn         *websocket.Conn
	isOver       bool
	keepOpen     func() bool // calls off the cut that ends the server's grace
	pinger       atomic.Pointer[time.Timer]
	closedByPeer chan struct{}
	peerSilent   atomic.Bool
	sending      atomic.Int64 // the size of the latest event
}

// read answers pings and close frames, and ends the watch when the peer has left or gone silent.
func (k *socket) read() {
	defer close(k.closedByPeer)
	defer k.stream.cancel()
	heard := func(string) error { return k.conn.SetReadDeadline(time.Now().Add(3 * k.stream.handler.PingInterval)) }
	k.conn.SetPongHandler(heard)
	k.conn.SetReadLimit(maxIncomingBytes)
	err := heard("")
	for err == nil {
		var message io.Reader
		if _, message, err = k.conn.NextReader(); err == nil {
			_, err = io.Copy(io.Discard, message)
		}
	}
	k.peerSilent.Store(os.IsTimeout(err))
}

// ping also finds a write that has stalled, by waiting behind it. So events need no deadlines of their own.
func (k *socket) ping() {
	h := k.stream.handler
	err := k.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(h.sendTimeout(int(k.sending.Load()))))
	if os.IsTimeout(err) {
		k.sever()
	} else if err == nil {
		k.pinger.Store(time.AfterFunc(h.PingInterval, k.ping))
	}
}

func (k *socket) sever() { limit.Sever(k.conn.NetConn()) }

func (k *socket) step() {
	if k.isOver {
		return
	}
	var err error
	if k.isOver, err = k.stream.step(k); k.isOver {
		go k.close(err)
	}
}

func (k *socket) close(failure error) {
	h := k.stream.handler
	defer k.sever()
	defer k.keepOpen()
	defer time.AfterFunc(h.StallTimeout, k.sever).Stop()

	code, reason := websocket.CloseNormalClosure, ""
	switch {
	case failure != nil:
		code, reason = websocket.CloseInternalServerErr, "an event could not be sent"
	case h.watches.running.Err() != nil:
		code, reason = websocket.CloseGoingAway, "the server is stopping"
	case k.stream.revoked.Load() != nil:
		code, reason = websocket.ClosePolicyViolation, "the right to this watch has gone"
	case k.peerSilent.Load():
		code, reason = websocket.ClosePolicyViolation, "pings went unanswered"
	}
	k.pinger.Load().Stop()

	if k.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(h.StallTimeout)) == nil {
		<-k.closedByPeer
	}
	_ = k.conn.NetConn().(*tls.Conn).CloseWrite()
	k.stream.close()

	// Closing on a peer that still sends would reset the connection, and lose what it has yet to read.
	raw := wire.CorkOf(k.conn.NetConn())
	if raw.CloseWrite() == nil && raw.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, raw.TCPConn)
	}
}

func (k *socket) sendShared(encoder wire.EventEncoder, event *watchhub.Event) error {
	frame, err := watchhub.Encoded(event, encoder, prepareFrame)
	if err != nil {
		return err
	}
	if err := k.allowTimeFor(len(event.Record.Body)); err != nil {
		return err
	}
	return k.conn.WritePreparedMessage(frame)
}

func prepareFrame(encoder wire.EventEncoder, event *watchhub.Event) (*websocket.PreparedMessage, error) {
	encoded, err := encoder.Event(event)
	if err != nil {
		return nil, err
	}
	return websocket.NewPreparedMessage(messageType(encoder), encoded)
}

func messageType(encoder wire.EventEncoder) int {
	if encoder.Encoding == wire.Protobuf {
		return websocket.BinaryMessage
	}
	return websocket.TextMessage
}

func (k *socket) send(encoded []byte) error {
	if err := k.allowTimeFor(len(encoded)); err != nil {
		return err
	}
	return k.conn.WriteMessage(messageType(k.stream.encoder), encoded)
}

// allowTimeFor is patient with a peer that cannot answer a ping because a large event is ahead of it.
func (k *socket) allowTimeFor(size int) error {
	k.sending.Store(int64(size))
	h := k.stream.handler
	if allowed := h.sendTimeout(size); allowed > h.StallTimeout {
		return k.conn.NetConn().SetReadDeadline(time.Now().Add(allowed + 3*h.PingInterval))
	}
	return nil
}

func (k *socket) batch(count int, sends func() error) error {
	if count == 1 {
		return sends()
	}
	return wire.CorkOf(k.conn.NetConn()).Gather(sends)
}
