package api

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/internal/dispatch"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/wire"
)

// maxCompressors bounds the messages being compressed, each of which takes over a megabyte meanwhile.
const maxCompressors = 2

// socket is a websocket for watches. A goroutine of its own reads, the dispatcher writes, and a timer pings.
type socket struct {
	stream       *stream
	cargo        cargo
	conn         *websocket.Conn
	task         *dispatch.Task
	compresses   bool
	isOver       bool
	keepOpen     func() bool // calls off the cut that ends the server's grace
	pinger       atomic.Pointer[time.Timer]
	closedByPeer chan struct{}
	peerSilent   atomic.Bool
	sending      atomic.Int64 // the size of the latest event
}

// cargo is what a socket carries.
type cargo interface {
	receive(message io.Reader) error
	// advance sends what is due. It runs whenever the socket's task is scheduled.
	advance() (isOver bool, err error)
	release()
}

// open upgrades the connection. The handler then returns, which frees the request, its buffers and its deep stack.
func (k *socket) open(c *call, s *stream, carried cargo) (err error) {
	h := s.handler
	if k.conn, err = h.upgrade(c.exchange); err != nil {
		carried.release()
		return err
	}
	k.stream, k.cargo, k.task, k.closedByPeer = s, carried, h.senders.NewTask(k.step), make(chan struct{})
	k.compresses = acceptsCompression(c.request)
	k.keepOpen = context.AfterFunc(h.watches.grace, k.sever)
	k.pinger.Store(time.AfterFunc(h.PingInterval, k.ping))
	s.hold(c, k.sever)
	return nil
}

// read answers pings and close frames, and ends the stream when the peer has left or gone silent.
func (k *socket) read(mostBytes int64) {
	defer close(k.closedByPeer)
	defer k.stream.cancel()
	heard := func(string) error { return k.conn.SetReadDeadline(time.Now().Add(3 * k.stream.handler.PingInterval)) }
	k.conn.SetPongHandler(heard)
	k.conn.SetReadLimit(mostBytes)
	err := heard("")
	for err == nil {
		var message io.Reader
		if _, message, err = k.conn.NextReader(); err == nil {
			// The library's limit is on the compressed bytes.
			err = k.cargo.receive(http.MaxBytesReader(nil, io.NopCloser(message), mostBytes))
		}
		if err == nil {
			err = heard("")
		}
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		_ = k.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseMessageTooBig, ""), time.Now().Add(time.Second))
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

// tlsConn returns the connection under the socket. The library wraps it if the client sent frames along with its handshake.
func (k *socket) tlsConn() *tls.Conn {
	conn := k.conn.NetConn()
	if secure, ok := conn.(*tls.Conn); ok {
		return secure
	}
	return conn.(interface{ NetConn() net.Conn }).NetConn().(*tls.Conn)
}

func (k *socket) sever() { limit.Sever(k.tlsConn()) }

func (k *socket) step() {
	if k.isOver {
		return
	}
	var err error
	if k.isOver, err = k.cargo.advance(); k.isOver {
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
	case h.Store.WhileInContact().Err() != nil:
		code, reason = websocket.CloseGoingAway, "the server cannot reach its database"
	case k.peerSilent.Load():
		code, reason = websocket.ClosePolicyViolation, "pings went unanswered"
	}
	k.pinger.Load().Stop()

	if k.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(h.StallTimeout)) != nil {
		_ = k.conn.SetReadDeadline(time.Unix(1, 0))
	}
	k.stream.cancel()
	<-k.closedByPeer
	_ = k.tlsConn().CloseWrite()
	k.cargo.release()

	// Closing on a peer that still sends would reset the connection, and lose what it has yet to read.
	raw := wire.CorkOf(k.tlsConn())
	if raw.CloseWrite() == nil && raw.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, raw.TCPConn)
	}
}

func (k *socket) write(messageType int, message []byte) error {
	if err := k.allowTimeFor(len(message)); err != nil {
		return err
	}
	if k.compresses {
		return k.compress(func() error { return k.conn.WriteMessage(messageType, message) })
	}
	return k.conn.WriteMessage(messageType, message)
}

// compress runs a write within a batch. It goes to memory, so that no compressor waits for a slow peer.
func (k *socket) compress(write func() error) error {
	compressors := k.stream.handler.compressors
	return wire.CorkOf(k.tlsConn()).Whole(func() error {
		compressors <- struct{}{}
		defer func() { <-compressors }()
		return write()
	})
}

// allowTimeFor is patient with a peer that cannot answer a ping because a large event is ahead of it.
func (k *socket) allowTimeFor(size int) error {
	k.sending.Store(int64(size))
	h := k.stream.handler
	if allowed := h.sendTimeout(size); allowed > h.StallTimeout {
		return k.tlsConn().SetReadDeadline(time.Now().Add(allowed + 3*h.PingInterval))
	}
	return nil
}

func (k *socket) batch(count int, sends func() error) error {
	if count == 1 && !k.compresses {
		return sends()
	}
	return wire.CorkOf(k.tlsConn()).Gather(sends)
}
