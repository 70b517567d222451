package watch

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
	"github.com/coracle/coracle/server/internal/listener"
)

// socket is a websocket for watches. A goroutine of its own reads, the dispatcher writes, and a timer pings.
type socket struct {
	stream  *stream
	handler socketHandler
	conn    *websocket.Conn
	task    *dispatch.Task
	// stopShutdownAbort cancels the abort that is due when the server's grace period for watches ends.
	stopShutdownAbort func() bool
	pingTimer         atomic.Pointer[time.Timer]
	readLoopDone      chan struct{}
	lastEventBytes    atomic.Int64
	hasTimedOut       atomic.Bool // the peer answered no ping
	compresses        bool
	isOver            bool
}

// socketHandler is what differs between a single and a multiplexed websocket.
type socketHandler interface {
	// receive handles a message from the client.
	receive(message io.Reader) error
	// sendPending runs whenever the socket's task is scheduled.
	sendPending() (isOver bool, err error)
	// release is called once nothing more is read or sent.
	release()
}

func (s *socket) start(conn Conn, lifetime *stream, handler socketHandler) {
	server := lifetime.server
	s.stream = lifetime
	s.handler = handler
	s.conn = conn.Conn
	s.compresses = conn.Compresses
	s.task = server.senders.NewTask(s.runTask)
	s.readLoopDone = make(chan struct{})
	s.stopShutdownAbort = context.AfterFunc(server.options.Streams.Grace(), s.abort)
	s.pingTimer.Store(time.AfterFunc(server.options.PingInterval, s.ping))
}

// readLoop answers pings and close frames, and ends the stream when the peer has left or gone silent.
func (s *socket) readLoop(maxMessageBytes int64) {
	defer close(s.readLoopDone)
	defer s.stream.cancel()
	renewDeadline := func(string) error {
		return s.conn.SetReadDeadline(time.Now().Add(3 * s.stream.server.options.PingInterval))
	}
	s.conn.SetPongHandler(renewDeadline)
	s.conn.SetReadLimit(maxMessageBytes)
	var err error
	for err == nil {
		if err = renewDeadline(""); err != nil {
			break
		}
		var message io.Reader
		if _, message, err = s.conn.NextReader(); err != nil {
			break
		}
		// The library's limit is on the compressed bytes.
		err = s.handler.receive(http.MaxBytesReader(nil, io.NopCloser(message), maxMessageBytes))
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		tooBig := websocket.FormatCloseMessage(websocket.CloseMessageTooBig, "")
		_ = s.conn.WriteControl(websocket.CloseMessage, tooBig, time.Now().Add(time.Second))
	}
	s.hasTimedOut.Store(os.IsTimeout(err))
}

// ping also detects a write that has stalled, because it waits behind that. So events need no deadlines of their own.
func (s *socket) ping() {
	server := s.stream.server
	err := s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(server.sendTimeout(int(s.lastEventBytes.Load()))))
	if os.IsTimeout(err) {
		s.abort()
	} else if err == nil {
		s.pingTimer.Store(time.AfterFunc(server.options.PingInterval, s.ping))
	}
}

// tlsConn returns the connection under the socket. The library wraps it if the client sent frames along with its handshake.
func (s *socket) tlsConn() *tls.Conn {
	conn := s.conn.NetConn()
	if secure, ok := conn.(*tls.Conn); ok {
		return secure
	}
	return conn.(interface{ NetConn() net.Conn }).NetConn().(*tls.Conn)
}

func (s *socket) tcpConn() *listener.Conn { return listener.Under(s.tlsConn()) }

// abort closes the connection at once, with no closing handshake.
func (s *socket) abort() { _ = s.tcpConn().Close() }

func (s *socket) runTask() {
	if s.isOver {
		return
	}
	var err error
	s.isOver, err = s.handler.sendPending()
	if s.isOver {
		go s.close(err)
	}
}

// close makes the closing handshakes of the websocket, of TLS and of TCP, and gives the peer StallTimeout for them.
func (s *socket) close(sendErr error) {
	stallTimeout := s.stream.server.options.StallTimeout
	defer s.abort()
	defer s.stopShutdownAbort()
	defer time.AfterFunc(stallTimeout, s.abort).Stop()

	message := websocket.FormatCloseMessage(s.closeReason(sendErr))
	s.pingTimer.Load().Stop()
	if err := s.conn.WriteControl(websocket.CloseMessage, message, time.Now().Add(stallTimeout)); err != nil {
		_ = s.conn.SetReadDeadline(time.Unix(1, 0)) // no answer will come
	}
	s.stream.cancel()
	<-s.readLoopDone
	_ = s.tlsConn().CloseWrite()
	s.handler.release()

	// Closing on a peer that still sends would reset the connection, and lose what it has yet to read.
	tcp := s.tcpConn()
	if tcp.CloseWrite() == nil && tcp.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, tcp.TCPConn)
	}
}

func (s *socket) closeReason(sendErr error) (code int, reason string) {
	switch options := &s.stream.server.options; {
	case sendErr != nil:
		return websocket.CloseInternalServerErr, "an event could not be sent"
	case options.Streams.Running().Err() != nil:
		return websocket.CloseGoingAway, "the server is stopping"
	case s.stream.revoked.Load() != nil:
		return websocket.ClosePolicyViolation, "the right to this watch has gone"
	case options.Store.Cluster().WhileConnected().Err() != nil:
		return websocket.CloseGoingAway, "the server cannot reach its database"
	case s.hasTimedOut.Load():
		return websocket.ClosePolicyViolation, "pings went unanswered"
	}
	return websocket.CloseNormalClosure, ""
}

func (s *socket) write(messageType int, message []byte) error {
	if err := s.extendDeadlineFor(len(message)); err != nil {
		return err
	}
	if s.compresses {
		return s.compress(func() error { return s.conn.WriteMessage(messageType, message) })
	}
	return s.conn.WriteMessage(messageType, message)
}

// compress runs a write within a batch. The output is only buffered, so that no compressor waits for a slow peer.
func (s *socket) compress(write func() error) error {
	compressors := s.stream.server.compressors
	return s.tcpConn().BufferOnly(func() error {
		compressors <- struct{}{}
		defer func() { <-compressors }()
		return write()
	})
}

// extendDeadlineFor gives the peer more time to answer a ping, if an event of this size will be ahead of the ping.
func (s *socket) extendDeadlineFor(eventBytes int) error {
	s.lastEventBytes.Store(int64(eventBytes))
	server := s.stream.server
	if allowed := server.sendTimeout(eventBytes); allowed > server.options.StallTimeout {
		return s.tlsConn().SetReadDeadline(time.Now().Add(allowed + 3*server.options.PingInterval))
	}
	return nil
}

func (s *socket) batch(count int, sends func() error) error {
	if count == 1 && !s.compresses {
		return sends()
	}
	return s.tcpConn().Batch(sends)
}
