package fleet

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
)

// attached returns both ends of the socket of a board that has reported.
func attached(t *testing.T) (s *socket, agent *websocket.Conn) {
	accepted := make(chan *websocket.Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _ := new(websocket.Upgrader).Upgrade(w, r, nil) // the dial fails too
		accepted <- conn
	}))
	t.Cleanup(server.Close)
	agent, response, err := websocket.DefaultDialer.Dial(strings.Replace(server.URL, "http", "ws", 1), nil)
	if err != nil {
		t.Fatal(err)
	}
	s = &socket{tracker: newTestTracker(), conn: <-accepted, allowed: &resources.TokenAgent{NodeUID: "a"}}
	t.Cleanup(func() { _ = errors.Join(response.Body.Close(), agent.Close(), s.conn.Close()) })
	s.tracker.attach(s, "a")
	s.handleMessage(strings.NewReader("{}"))
	return s, agent
}

func TestOnlyARevocationStopsAnAgentForGood(t *testing.T) {
	for cause, code := range map[error]int{
		authn.ErrInvalidCredential: websocket.ClosePolicyViolation, errors.New("disk I/O error"): websocket.CloseTryAgainLater,
	} {
		s, agent := attached(t)
		s.onAccessLost(cause)
		if _, _, err := agent.ReadMessage(); !websocket.IsCloseError(err, code) {
			t.Errorf("after %q the socket ended with %v, want code %d", cause, err, code)
		}
		if isLost := s.board.liveness == lost; isLost != (code == websocket.ClosePolicyViolation) {
			t.Errorf("after %q, lost is %v", cause, isLost)
		}
	}
}

func TestProblemsDoNotPileUpForAnAgentThatDoesNotRead(t *testing.T) {
	s, _ := attached(t)
	before := runtime.NumGoroutine()
	s.writing.Lock() // as a write does that finds the buffers full
	defer s.writing.Unlock()
	for range 150 {
		s.handleMessage(strings.NewReader(`{"labels":{"a a":"","b b":"","c c":""}}`))
	}
	if waiting := runtime.NumGoroutine() - before; waiting > 2*maxUnsent {
		t.Errorf("%d problems are waiting", waiting)
	}
}

// The tracker has no store, so the test cannot pass if it tries to record the board.
func TestAFirstReportFromBeforeAFreezeIsNotRecorded(t *testing.T) {
	s, agent := attached(t)
	s.openedAt = time.Now().Add(-grace)
	s.board.acquiring = s
	if err := (&ownershipController{tracker: s.tracker}).acquireBoards(t.Context()); err != nil || s.board.isOwned {
		t.Fatalf("got %v, and kept is %v", err, s.board.isOwned)
	}
	if _, _, err := agent.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseTryAgainLater) {
		t.Errorf("the socket ended with %v", err)
	}
}
