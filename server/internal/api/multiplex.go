package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/wire"
)

const (
	maxCommandBytes  = 32 << 10
	maxIDBytes       = 128
	maxSubscriptions = 256
	// turnBytes is about what a subscription sends in one turn, and what may wait in the kernel ahead of the next.
	turnBytes = 16 << 10
)

// multiplex is a websocket that carries many watches. Those that have something to send take turns.
type multiplex struct {
	socket
	own     stream
	caller  authn.Caller
	replies chan []byte // to commands; while it is full, no more are read

	mu   sync.Mutex
	byID map[string]*subscription
	open map[*subscription]struct{} // also those that are stopped, until their last turn
	due  []*subscription
}

type command struct {
	ID    string `json:"id"`
	Watch string `json:"watch"`
	Stop  bool   `json:"stop"`
	Ping  bool   `json:"ping"`
}

func (h *Handler) serveMultiplex(c *call) error {
	if !websocket.IsWebSocketUpgrade(c.request) {
		return apierrors.NewBadRequest("/watch is a websocket")
	}
	m := &multiplex{caller: c.caller, replies: make(chan []byte, 16), byID: map[string]*subscription{}, open: map[*subscription]struct{}{}}
	if err := m.own.begin(h.watches.running, h, c.caller.User, 0); err != nil {
		return err
	}
	if err := m.socket.open(c, &m.own, m); err != nil {
		return err
	}
	wire.CorkOf(m.tlsConn()).LimitUnsent(turnBytes)
	context.AfterFunc(m.own.ctx, m.task.Schedule)
	go m.read(maxCommandBytes)
	return nil
}

func (m *multiplex) receive(message io.Reader) (err error) {
	defer m.own.handler.survive(&err, slog.String("path", "/watch"))
	text, err := io.ReadAll(message)
	if err != nil {
		return err
	}
	var given command
	sloppy, err := kjson.UnmarshalStrict(text, &given)
	switch {
	case err != nil || len(sloppy) > 0 || given.ID == "" || len(given.ID) > maxIDBytes || given.verbs() != 1:
		err = apierrors.NewBadRequest(fmt.Sprintf(`a message is {"id":ID,"watch":PATH}, {"id":ID,"stop":true} or {"id":ID,"ping":true}, `+
			`where ID is a string of 1 to %d bytes; for a table, add as=Table to the query of PATH`, maxIDBytes))
	case given.Ping:
		m.reply(given.ID, []byte(`{"type":"PONG"}`+"\n"))
	case given.Stop:
		m.stop(given.ID)
	default:
		err = m.subscribe(given.ID, given.Watch)
	}
	if err == nil {
		return nil
	}
	event, err := wire.EventEncoder{}.Failure(m.own.handler.statusOf(err))
	if err == nil {
		m.reply(given.ID, event)
	}
	return err
}

func (c command) verbs() (count int) {
	for _, isGiven := range []bool{c.Watch != "", c.Stop, c.Ping} {
		if isGiven {
			count++
		}
	}
	return count
}

// idField returns what stands in place of an event's opening brace.
func idField(id string) []byte {
	quoted, _ := json.Marshal(id) // any string can be
	return slices.Concat([]byte(`{"id":`), quoted, []byte(","))
}

func (m *multiplex) reply(id string, event []byte) {
	select {
	case m.replies <- append(idField(id), event[1:]...):
		m.task.Schedule()
	case <-m.own.ctx.Done():
	}
}

func (m *multiplex) stop(id string) {
	m.mu.Lock()
	s := m.byID[id]
	delete(m.byID, id)
	m.mu.Unlock()
	if s != nil { // or it has just ended by itself
		s.isStopped.Store(true)
		s.watch.cancel()
	}
}

// markDue is called under the hub's lock.
func (m *multiplex) markDue(s *subscription) {
	m.mu.Lock()
	if !s.isDue {
		s.isDue, m.due = true, append(m.due, s)
	}
	m.mu.Unlock()
	m.task.Schedule()
}

func (m *multiplex) nextDue() (s *subscription, hasMore bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.due) == 0 {
		return nil, false
	}
	s = m.due[0]
	s.isDue, m.due = false, slices.Delete(m.due, 0, 1)
	return s, len(m.due) > 0
}

// advance gives one subscription its turn, so that other sockets get theirs too.
func (m *multiplex) advance() (isOver bool, err error) {
	if m.own.ctx.Err() != nil {
		return true, m.sayGoodbye()
	}
	for range len(m.replies) {
		if err := m.batch(1, func() error { return m.write(websocket.TextMessage, <-m.replies) }); err != nil {
			return true, err
		}
	}
	s, hasMore := m.nextDue()
	if hasMore {
		m.task.Schedule()
	}
	if s != nil {
		err = s.takeTurn()
	}
	return err != nil, err
}

// sayGoodbye sends each subscription's last bookmark, or the reason why the socket is revoked.
func (m *multiplex) sayGoodbye() error {
	for _, s := range m.all() {
		s.watch.cancel()
		if err := s.takeTurn(); err != nil {
			return err
		}
	}
	return nil
}

func (m *multiplex) all() []*subscription {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.open))
}

// release comes once nothing more is read or sent.
func (m *multiplex) release() {
	for _, s := range m.all() {
		s.close()
	}
	m.own.end()
}
