package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/wire"
)

const (
	maxCommandBytes  = 32 << 10
	maxIDBytes       = 128
	maxSubscriptions = 256
	// turnBytes is about what a subscription sends in one turn, and what may wait in the kernel ahead of the next.
	turnBytes = 16 << 10
)

// Multiplexer is a websocket that carries many watches. Those that have something to send take turns.
type Multiplexer struct {
	socket
	lifetime stream
	caller   authn.Caller
	replies  chan []byte // to commands; while it is full, no more are read

	mu    sync.Mutex
	byID  map[string]*subscription
	open  map[*subscription]struct{} // also those that are stopped, until their last turn
	queue []*subscription            // those that wait for a turn
}

// command is a message from the client.
type command struct {
	ID    string `json:"id"`
	Watch string `json:"watch"`
	Stop  bool   `json:"stop"`
	Ping  bool   `json:"ping"`
}

// OpenMultiplexer counts a multiplexer among the caller's watches. The caller hands it to ServeWebSocket, or else closes it.
func (s *Server) OpenMultiplexer(caller authn.Caller) (*Multiplexer, error) {
	m := &Multiplexer{
		caller: caller, replies: make(chan []byte, 16), byID: map[string]*subscription{}, open: map[*subscription]struct{}{},
	}
	if err := m.lifetime.begin(s.options.Streams.Running(), s, caller.User, 0); err != nil {
		return nil, err
	}
	return m, nil
}

// ServeWebSocket takes over a websocket and returns at once. The multiplexer is closed with the websocket.
func (m *Multiplexer) ServeWebSocket(ctx context.Context, conn Conn, client *Client) {
	m.start(conn, &m.lifetime, m)
	m.lifetime.endOnRevocation(ctx, client, m.abort)
	m.tcpConn().LimitUnsent(turnBytes)
	context.AfterFunc(m.lifetime.ctx, m.task.Schedule)
	go m.readLoop(maxCommandBytes)
}

func (m *Multiplexer) receive(message io.Reader) (err error) {
	logger := m.lifetime.server.options.Logger
	defer apistatus.RecoverPanic(&err, logger, "/watch")
	text, err := io.ReadAll(message)
	if err != nil {
		return err
	}
	var cmd command
	strictErrs, err := kjson.UnmarshalStrict(text, &cmd)
	switch {
	case err != nil || len(strictErrs) > 0 || cmd.ID == "" || len(cmd.ID) > maxIDBytes || cmd.countVerbs() != 1:
		err = apierrors.NewBadRequest(fmt.Sprintf(`a message is {"id":ID,"watch":PATH}, {"id":ID,"stop":true} or {"id":ID,"ping":true}, `+
			`where ID is a string of 1 to %d bytes; for a table, add as=Table to the query of PATH`, maxIDBytes))
	case cmd.Ping:
		m.reply(cmd.ID, []byte(`{"type":"PONG"}`+"\n"))
	case cmd.Stop:
		m.stop(cmd.ID)
	default:
		err = m.subscribe(cmd.ID, cmd.Watch)
	}
	if err == nil {
		return nil
	}
	event, err := wire.EventEncoder{}.Error(apistatus.FromError(err, logger))
	if err != nil {
		return err
	}
	m.reply(cmd.ID, event)
	return nil
}

func (c command) countVerbs() (count int) {
	for _, isGiven := range []bool{c.Watch != "", c.Stop, c.Ping} {
		if isGiven {
			count++
		}
	}
	return count
}

// idField returns the text that replaces an event's opening brace, to add the id to it.
func idField(id string) []byte {
	quoted, _ := json.Marshal(id) // any string can be
	return slices.Concat([]byte(`{"id":`), quoted, []byte(","))
}

func (m *Multiplexer) reply(id string, event []byte) {
	select {
	case m.replies <- append(idField(id), event[1:]...):
		m.task.Schedule()
	case <-m.lifetime.ctx.Done():
	}
}

func (m *Multiplexer) stop(id string) {
	m.mu.Lock()
	s := m.byID[id]
	delete(m.byID, id)
	m.mu.Unlock()
	if s != nil { // or it has just ended by itself
		s.isStopped.Store(true)
		s.watch.cancel()
	}
}

// enqueue gives a subscription a turn. It is called under the hub's lock.
func (m *Multiplexer) enqueue(s *subscription) {
	m.mu.Lock()
	if !s.isQueued {
		s.isQueued = true
		m.queue = append(m.queue, s)
	}
	m.mu.Unlock()
	m.task.Schedule()
}

func (m *Multiplexer) dequeue() (s *subscription, hasMore bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queue) == 0 {
		return nil, false
	}
	s = m.queue[0]
	s.isQueued = false
	m.queue = slices.Delete(m.queue, 0, 1)
	return s, len(m.queue) > 0
}

// sendPending sends the replies to commands, and gives just one subscription its turn, so that other sockets get theirs too.
func (m *Multiplexer) sendPending() (isOver bool, err error) {
	if m.lifetime.ctx.Err() != nil {
		return true, m.endSubscriptions()
	}
	for range len(m.replies) {
		if err := m.batch(1, func() error { return m.write(websocket.TextMessage, <-m.replies) }); err != nil {
			return true, err
		}
	}
	s, hasMore := m.dequeue()
	if hasMore {
		m.task.Schedule()
	}
	if s != nil {
		err = s.step()
	}
	return err != nil, err
}

// endSubscriptions sends each subscription's last bookmark, or the reason why the socket is revoked.
func (m *Multiplexer) endSubscriptions() error {
	for _, s := range m.all() {
		s.watch.cancel()
		if err := s.step(); err != nil {
			return err
		}
	}
	return nil
}

func (m *Multiplexer) all() []*subscription {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.open))
}

func (m *Multiplexer) release() { m.Close() }

// Close frees the multiplexer and its subscriptions.
func (m *Multiplexer) Close() {
	for _, s := range m.all() {
		s.close()
	}
	m.lifetime.end()
}
