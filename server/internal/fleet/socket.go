package fleet

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/limit"
)

const (
	// MaxMessageBytes bounds a join and each message of an agent.
	MaxMessageBytes = 32 << 10
	// closeGrace is how long an agent gets to answer a close frame.
	closeGrace = 500 * time.Millisecond
	// maxProblems is how many an agent is told of for one report.
	maxProblems = 16
	// maxUnsent bounds the problems that wait for an agent which reports, and so stays connected, but does not read.
	maxUnsent = 4 * maxProblems
)

// notice is a message to an agent.
type notice struct {
	PingSeconds float64 `json:"pingSeconds,omitempty"`
	Problem     string  `json:"problem,omitempty"`
	Receipt     string  `json:"receipt,omitempty"`
}

// socket is an agent's connection. One goroutine reads, and a timer pings.
type socket struct {
	tracker *tracker
	board   *board
	conn    *websocket.Conn
	allowed *resources.TokenAgent
	writing sync.Mutex
	// ticket is higher than that of any earlier socket, on any server that shares the database.
	ticket   int64
	openedAt time.Time

	// The tracker's lock guards these.
	hasReported  bool
	sentProblems []string
	unsent       int
}

// open takes over a connection and starts to ping. It reports false, and closes the connection, if the server is stopping.
func (s *socket) open(conn *websocket.Conn, boardName string) bool {
	s.conn = conn
	conn.EnableWriteCompression(false) // a compressor takes over a megabyte, and the notices are short
	// An agent that has its first notice is attached, so its next socket cannot be overtaken by this one.
	s.writing.Lock()
	isAttached := s.tracker.attach(s, boardName)
	_ = conn.WriteJSON(notice{PingSeconds: s.tracker.pingInterval.Seconds()}) // a failure ends the reading too
	s.writing.Unlock()
	if !isAttached {
		s.close(websocket.CloseGoingAway, "the server is stopping")
		return false
	}
	time.AfterFunc(s.tracker.pingInterval, s.ping)
	return true
}

// attach makes a socket its board's current one. If it reports true, the caller must call t.sockets.Done at the end.
func (t *tracker) attach(s *socket, name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isStopping {
		return false
	}
	b := t.getOrAddLocked(name, s.allowed.NodeUID)
	t.disconnectLocked(b, websocket.CloseNormalClosure, "a newer socket of this board has taken over")
	s.board, b.socket = b, s
	if b.liveness == lost {
		b.silence = 0 // the time for its first report
	}
	t.connected++
	t.sockets.Add(1)
	return true
}

// disconnectLocked closes a board's socket, if it has one.
func (t *tracker) disconnectLocked(b *board, code int, reason string) {
	if s := b.socket; s != nil {
		b.socket = nil
		t.connected--
		go s.close(code, reason)
		if !b.isOwned { // it may be time to forget it
			t.queues.node(b)
		}
	}
}

func (t *tracker) revokeLocked(b *board) {
	t.setLivenessLocked(b, lost)
	t.disconnectLocked(b, websocket.ClosePolicyViolation, "this identity has been revoked")
}

// onAccessLost distinguishes a revocation, which stops an agent for good, from a failure to look its token up.
func (s *socket) onAccessLost(cause error) {
	if errors.Is(cause, authn.ErrInvalidCredential) {
		s.ifCurrent((*tracker).revokeLocked)
	} else {
		s.disconnect(websocket.CloseTryAgainLater, "this identity could not be checked")
	}
}

func (t *tracker) closeSockets() {
	t.mu.Lock()
	t.isStopping = true
	for _, b := range t.boards {
		t.disconnectLocked(b, websocket.CloseGoingAway, "the server is stopping")
	}
	t.mu.Unlock()
	t.sockets.Wait()
}

// ifCurrent calls do under the lock, unless the socket has been disconnected.
func (s *socket) ifCurrent(do func(*tracker, *board)) {
	s.tracker.mu.Lock()
	defer s.tracker.mu.Unlock()
	if s.board.socket == s {
		do(s.tracker, s.board)
	}
}

func (s *socket) disconnect(code int, reason string) {
	s.ifCurrent(func(t *tracker, b *board) { t.disconnectLocked(b, code, reason) })
}

// close leaves the connection open for a moment, since cutting off a peer that still sends could lose it the reason.
func (s *socket) close(code int, reason string) {
	time.AfterFunc(closeGrace, s.abort)
	frame := websocket.FormatCloseMessage(code, reason)
	_ = s.conn.WriteControl(websocket.CloseMessage, frame, time.Now().Add(closeGrace)) // it is cut off anyway
}

func (s *socket) abort() { limit.Abort(s.conn.NetConn()) }

// ping stops at the first error. The board is then lost through its silence.
func (s *socket) ping() {
	t := s.tracker
	if s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(t.gracePeriod)) == nil {
		time.AfterFunc(t.pingInterval, s.ping)
	}
}

func (s *socket) send(n notice) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.WriteJSON(n) // a failure ends the reading too
}

func (t *tracker) sendProblem(b *board, problem string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b.socket.sendProblemLocked(problem)
}

// sendProblemLocked sends a problem once for each report. It does nothing on a nil socket.
func (s *socket) sendProblemLocked(problem string) {
	if s == nil || len(s.sentProblems) == maxProblems || s.unsent == maxUnsent || slices.Contains(s.sentProblems, problem) {
		return
	}
	s.sentProblems = append(s.sentProblems, problem)
	s.unsent++
	go func() {
		s.send(notice{Problem: problem})
		s.tracker.mu.Lock()
		defer s.tracker.mu.Unlock()
		s.unsent--
	}()
}

// readLoop ends with the connection. That is no heartbeat: the reset may come from a router, long after the board has died.
func (s *socket) readLoop() {
	defer s.abort()
	defer s.disconnect(websocket.CloseNormalClosure, "")
	s.conn.SetPongHandler(func(string) error {
		s.ifCurrent(func(t *tracker, b *board) {
			if s.hasReported {
				t.heartbeatLocked(b)
			}
		})
		return nil
	})
	for {
		_, message, err := s.conn.NextReader()
		if err != nil {
			return
		}
		// Decoding grows a stack, which this goroutine would then keep.
		var decoding sync.WaitGroup
		decoding.Go(func() { s.handleMessage(message) })
		decoding.Wait()
	}
}

func (s *socket) handleMessage(message io.Reader) {
	if !s.board.messageLimit.Allow() {
		s.disconnect(websocket.CloseTryAgainLater, "too many messages")
		return
	}
	text, err := io.ReadAll(io.LimitReader(message, MaxMessageBytes+1))
	if len(text) > MaxMessageBytes {
		s.disconnect(websocket.CloseMessageTooBig, fmt.Sprintf("a message may have at most %d bytes", MaxMessageBytes))
	}
	if err != nil || len(text) > MaxMessageBytes {
		return
	}
	r, problems := parseReport(text, s.board.name, s.allowed)
	s.ifCurrent(func(t *tracker, b *board) {
		s.sentProblems = nil
		for _, problem := range problems {
			s.sendProblemLocked(problem)
		}
		if r != nil {
			if !s.hasReported {
				t.startAcquiringLocked(s)
			}
			s.hasReported = true
			t.receiveLocked(b, r)
		}
	})
}
