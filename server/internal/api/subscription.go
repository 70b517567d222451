package api

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// subscription is one watch on a multiplex.
type subscription struct {
	carrier   *multiplex
	id        string
	idField   []byte
	watch     *watchStream
	isStopped atomic.Bool
	isDue     bool // multiplex.mu guards it
	isClosed  bool
}

func (m *multiplex) subscribe(id, path string) error {
	m.mu.Lock()
	isTaken, isFull := m.byID[id] != nil, len(m.byID) >= maxSubscriptions || len(m.open) >= 2*maxSubscriptions
	m.mu.Unlock()
	switch {
	case isTaken:
		return newStatusError(http.StatusConflict, metav1.StatusReasonAlreadyExists, "the id is in use, and its subscription goes on; stop that first")
	case isFull:
		return apierrors.NewTooManyRequests(fmt.Sprintf("a socket takes at most %d subscriptions", maxSubscriptions), 1)
	}
	c, err := m.callTo(path)
	if err != nil {
		return err
	}
	watch, err := m.own.handler.openWatch(c, carriage{parent: m.own.ctx, batchBytes: turnBytes})
	if err != nil {
		return err
	}
	watch.hold(c, func() {}) // the others go on
	s := &subscription{carrier: m, id: id, idField: idField(id), watch: watch}
	m.mu.Lock()
	m.byID[id], m.open[s] = s, struct{}{}
	m.mu.Unlock()
	watch.onReady(func() { m.markDue(s) })
	return nil
}

// callTo takes a path through the steps of a request to watch it.
func (m *multiplex) callTo(path string) (*call, error) {
	h := m.own.handler
	address, err := url.ParseRequestURI(path)
	if err != nil || address.Host != "" {
		return nil, apierrors.NewBadRequest("watch takes a path with its query, such as /api/v1/nodes?labelSelector=room%3Dlab")
	}
	request := (&http.Request{Method: http.MethodGet, URL: address}).WithContext(m.own.ctx)
	c := &call{exchange: &exchange{request: request, caller: m.caller}, onlyWatches: true}
	if c.query, err = url.ParseQuery(address.RawQuery); err != nil {
		return nil, apierrors.NewBadRequest("the query cannot be parsed: " + err.Error())
	}
	if !c.parse(strings.Split(strings.Trim(address.Path, "/"), "/")) {
		return nil, noSuchRoute()
	}
	if err := h.Store.Sync(c.context()); err != nil {
		return nil, err
	}
	if err := h.Access.Authorize(c.context(), c.caller.User, &c.right); err != nil {
		return nil, err
	}
	if err := c.locate(h.Registry); err != nil {
		return nil, err
	}
	if !slices.Contains(c.Resource.Verbs(""), "watch") {
		return nil, newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, c.Resource.Plural+" cannot be watched")
	}
	return c, nil
}

func (s *subscription) takeTurn() error {
	switch socket := &s.carrier.own; {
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
	if err == nil && !s.watch.hasFailed && s.carrier.own.ctx.Err() == nil {
		return s.batch(1, func() error { return s.send([]byte(`{"type":"END"}` + "\n")) })
	}
	return err
}

func (s *subscription) close() {
	s.isClosed = true
	s.watch.close()
	s.freeID()
	s.carrier.mu.Lock()
	defer s.carrier.mu.Unlock()
	delete(s.carrier.open, s)
}

func (s *subscription) freeID() {
	s.carrier.mu.Lock()
	defer s.carrier.mu.Unlock()
	if s.carrier.byID[s.id] == s {
		delete(s.carrier.byID, s.id)
	}
}

func (s *subscription) send(encoded []byte) error {
	if s.watch.hasFailed { // this is the ERROR, after which the client may use the id again at once
		s.freeID()
	}
	if s.isStopped.Load() {
		return nil
	}
	return s.carrier.write(websocket.TextMessage, slices.Concat(s.idField, encoded[1:]))
}

func (s *subscription) batch(count int, sends func() error) error {
	return s.carrier.batch(count, sends)
}
