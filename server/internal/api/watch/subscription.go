package watch

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server/internal/apistatus"
)

// subscription is one watch on a Multiplexer, and that watch's transport.
type subscription struct {
	multiplexer *Multiplexer
	id          string
	idField     []byte
	watch       *Watch
	isStopped   atomic.Bool
	isQueued    bool // Multiplexer.mu guards it
	isClosed    bool
}

func (m *Multiplexer) subscribe(id, path string) error {
	m.mu.Lock()
	isTaken := m.byID[id] != nil
	isFull := len(m.byID) >= maxSubscriptions || len(m.open) >= 2*maxSubscriptions
	m.mu.Unlock()
	switch {
	case isTaken:
		return apistatus.New(http.StatusConflict, metav1.StatusReasonAlreadyExists,
			"the id is in use, and its subscription goes on; stop that first")
	case isFull:
		return apierrors.NewTooManyRequests(fmt.Sprintf("a socket takes at most %d subscriptions", maxSubscriptions), 1)
	}
	ctx := m.lifetime.ctx
	request, err := m.lifetime.server.options.ParseSubscription(ctx, m.caller, path)
	if err != nil {
		return err
	}
	w, err := m.lifetime.server.open(ctx, &request, watchOptions{parent: ctx, batchBytes: turnBytes})
	if err != nil {
		return err
	}
	w.endOnRevocation(ctx, &request.Client, func() {}) // the socket stays open for the other subscriptions
	s := &subscription{multiplexer: m, id: id, idField: idField(id), watch: w}
	m.mu.Lock()
	m.byID[id] = s
	m.open[s] = struct{}{}
	m.mu.Unlock()
	w.onReady(func() { m.enqueue(s) })
	return nil
}

// step is the subscription's turn. It fails only if the socket does.
func (s *subscription) step() error {
	switch socket := &s.multiplexer.lifetime; {
	case s.isClosed:
		return nil
	case s.isStopped.Load():
		s.close()
		return nil
	case socket.revoked.Load() != nil:
		s.watch.revoked.Store(socket.revoked.Load())
	}
	isOver, err := s.watch.step(s)
	if !isOver {
		return err
	}
	s.close()
	if err == nil && !s.watch.hasFailed && s.multiplexer.lifetime.ctx.Err() == nil {
		return s.batch(1, func() error { return s.send([]byte(`{"type":"END"}` + "\n")) })
	}
	return err
}

func (s *subscription) close() {
	s.isClosed = true
	s.watch.Close()
	s.freeID()
	s.multiplexer.mu.Lock()
	defer s.multiplexer.mu.Unlock()
	delete(s.multiplexer.open, s)
}

func (s *subscription) freeID() {
	s.multiplexer.mu.Lock()
	defer s.multiplexer.mu.Unlock()
	if s.multiplexer.byID[s.id] == s {
		delete(s.multiplexer.byID, s.id)
	}
}

func (s *subscription) send(encoded []byte) error {
	if s.watch.hasFailed { // this is the ERROR, after which the client may use the id again at once
		s.freeID()
	}
	if s.isStopped.Load() {
		return nil
	}
	return s.multiplexer.write(websocket.TextMessage, slices.Concat(s.idField, encoded[1:]))
}

func (s *subscription) batch(count int, sends func() error) error {
	return s.multiplexer.batch(count, sends)
}
