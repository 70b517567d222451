package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/sqlstore"
)

const (
	maxMessageBytes = 32 << 10
	// closeGrace is how long an agent gets to answer a close frame.
	closeGrace = 500 * time.Millisecond
	// mostProblems is how many an agent is told of for one report.
	mostProblems = 16
	// mostUnsent bounds the problems that wait for an agent which reports, and so stays connected, but does not read.
	mostUnsent = 4 * mostProblems
)

// notice is a message to an agent.
type notice struct {
	PingSeconds float64 `json:"pingSeconds,omitempty"`
	Problem     string  `json:"problem,omitempty"`
	Receipt     string  `json:"receipt,omitempty"`
}

// socket is an agent's connection. One goroutine reads, and a timer pings.
type socket struct {
	fleet   *Fleet
	board   *board
	conn    *websocket.Conn
	allowed *resources.TokenAgent
	writing sync.Mutex
	// ticket is higher than that of any earlier socket, on any server that shares the database.
	ticket   int64
	openedAt time.Time

	// The Fleet's lock guards these.
	hasReported bool
	told        []string
	unsent      int
}

// Admit returns what takes over the websocket of an agent.
func (f *Fleet) Admit(caller authn.Caller, r *http.Request) (func(*websocket.Conn), error) {
	name, allowed := caller.User.Agent()
	if allowed == nil {
		return nil, forbidden("only a token that came from a join can connect as an agent")
	}
	ticket, err := f.nextTicket()
	if err != nil {
		return nil, err
	}
	openedAt, greeted := time.Now(), greetingOf(r)
	return func(conn *websocket.Conn) {
		k := &socket{fleet: f, conn: conn, allowed: allowed, ticket: ticket, openedAt: openedAt}
		conn.EnableWriteCompression(false) // a compressor takes over a megabyte, and the notices are short
		// An agent that has its first notice is attached, so its next socket cannot be overtaken by this one.
		k.writing.Lock()
		isAttached := f.attach(k, name)
		_ = conn.WriteJSON(notice{PingSeconds: f.pingEvery.Seconds()}) // a failure ends the reading too
		if k.writing.Unlock(); !isAttached {
			k.close(websocket.CloseGoingAway, "the server is stopping")
			return
		}
		right := authz.Attributes{Verb: "get", IsPath: true, Path: authz.AgentPath}
		grant := f.Access.TrackStream(context.Background(), caller, right, k.loseRight)
		time.AfterFunc(f.pingEvery, k.ping)
		f.open.Go(func() { k.renewReceipt(greeted, name) })
		go func() {
			defer f.open.Done()
			defer grant.Untrack()
			k.read()
		}()
	}, nil
}

// nextTicket comes before the upgrade, and so before the agent can have given up on a socket that it has reported on.
func (f *Fleet) nextTicket() (int64, error) {
	switch {
	case !f.isShared:
		return 0, nil
	case !f.Store.HasLease():
		return 0, sqlstore.ErrUnavailable
	}
	return f.Store.NextTicket(context.Background()) // the store bounds the wait
}

func (f *Fleet) attach(k *socket, name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isStopping {
		return false
	}
	b := f.boardOf(name, k.allowed.NodeUID)
	f.dismiss(b, websocket.CloseNormalClosure, "a newer socket of this board has taken over")
	if k.board, b.socket = b, k; b.presence == lost {
		b.silence = 0 // the time for its first report
	}
	f.connected++
	f.open.Add(1)
	return true
}

// dismiss closes a board's socket, if it has one. It needs the lock.
func (f *Fleet) dismiss(b *board, code int, reason string) {
	if k := b.socket; k != nil {
		b.socket = nil
		f.connected--
		go k.close(code, reason)
		if !b.isKept { // it may be time to forget it
			f.dueNodes.Add(b)
		}
	}
}

// revoke needs the lock.
func (f *Fleet) revoke(b *board) {
	f.setPresence(b, lost)
	f.dismiss(b, websocket.ClosePolicyViolation, "this identity has been revoked")
}

// loseRight tells a revocation, which stops an agent for good, from a failure to look its token up.
func (k *socket) loseRight(cause error) {
	if errors.Is(cause, authn.ErrInvalidCredential) {
		k.ifCurrent((*Fleet).revoke)
	} else {
		k.end(websocket.CloseTryAgainLater, "this identity could not be checked")
	}
}

func (f *Fleet) closeSockets() {
	f.mu.Lock()
	f.isStopping = true
	for _, b := range f.boards {
		f.dismiss(b, websocket.CloseGoingAway, "the server is stopping")
	}
	f.mu.Unlock()
	f.open.Wait()
}

// ifCurrent calls do under the lock, unless the socket has been dismissed.
func (k *socket) ifCurrent(do func(*Fleet, *board)) {
	k.fleet.mu.Lock()
	defer k.fleet.mu.Unlock()
	if k.board.socket == k {
		do(k.fleet, k.board)
	}
}

func (k *socket) end(code int, reason string) {
	k.ifCurrent(func(f *Fleet, b *board) { f.dismiss(b, code, reason) })
}

// close leaves the connection open for a moment, since cutting off a peer that still sends could lose it the reason.
func (k *socket) close(code int, reason string) {
	time.AfterFunc(closeGrace, k.sever)
	_ = k.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(closeGrace)) // it is cut off anyway
}

func (k *socket) sever() { limit.Sever(k.conn.NetConn()) }

// ping stops at the first error. The board's silence then does the rest.
func (k *socket) ping() {
	if f := k.fleet; k.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(f.GracePeriod)) == nil {
		time.AfterFunc(f.pingEvery, k.ping)
	}
}

func (k *socket) send(n notice) {
	k.writing.Lock()
	defer k.writing.Unlock()
	_ = k.conn.WriteJSON(n) // a failure ends the reading too
}

// tell sends a problem, once for each report. It needs the lock.
func (k *socket) tell(problem string) {
	if k == nil || len(k.told) == mostProblems || k.unsent == mostUnsent || slices.Contains(k.told, problem) {
		return
	}
	k.told = append(k.told, problem)
	k.unsent++
	go func() {
		k.send(notice{Problem: problem})
		k.fleet.mu.Lock()
		defer k.fleet.mu.Unlock()
		k.unsent--
	}()
}

// read ends with the connection. That is no sign of life: the reset may come from a router, long after the board has died.
func (k *socket) read() {
	defer k.sever()
	defer k.end(websocket.CloseNormalClosure, "")
	k.conn.SetPongHandler(func(string) error {
		k.ifCurrent(func(f *Fleet, b *board) {
			if k.hasReported {
				f.hear(b)
			}
		})
		return nil
	})
	for {
		_, message, err := k.conn.NextReader()
		if err != nil {
			return
		}
		// Decoding grows a stack, which this goroutine would then keep.
		var decoding sync.WaitGroup
		decoding.Go(func() { k.take(message) })
		decoding.Wait()
	}
}

func (k *socket) take(message io.Reader) {
	if !k.board.messages.Allow() {
		k.end(websocket.CloseTryAgainLater, "too many messages")
		return
	}
	text, err := io.ReadAll(io.LimitReader(message, maxMessageBytes+1))
	if len(text) > maxMessageBytes {
		k.end(websocket.CloseMessageTooBig, fmt.Sprintf("a message may have at most %d bytes", maxMessageBytes))
	}
	if err != nil || len(text) > maxMessageBytes {
		return
	}
	r, problems := parseReport(text, k.board.name, k.allowed)
	k.ifCurrent(func(f *Fleet, b *board) {
		k.told = nil
		for _, problem := range problems {
			k.tell(problem)
		}
		if r != nil {
			if !k.hasReported {
				f.claim(k)
			}
			k.hasReported = true
			f.receive(b, r)
		}
	})
}
