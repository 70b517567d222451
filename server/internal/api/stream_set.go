package api

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/sqlstore"
)

// watchCloseGrace is how long a watch gets to say goodbye when the server stops.
const watchCloseGrace = 600 * time.Millisecond

// streamSet counts the open watches or proxied connections, and ends them when the server stops.
type streamSet struct {
	what string
	most int
	// running ends when they should close, and grace when those still open are to be cut off.
	running, grace context.Context
	stop, cutOff   context.CancelFunc
	closed         sync.WaitGroup

	mu     sync.Mutex
	open   int
	byUser map[string]int
}

func newStreamSet(what string, most int) *streamSet {
	s := &streamSet{what: what, most: most, byUser: map[string]int{}}
	s.running, s.stop = context.WithCancel(context.Background())
	s.grace, s.cutOff = context.WithCancel(context.Background())
	return s
}

func (s *streamSet) add(user *authn.User) error {
	own, total := user.StreamLimits(s.most)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.running.Err() != nil:
		return sqlstore.ErrStopped
	case s.open >= total:
		return apierrors.NewTooManyRequests(fmt.Sprintf("the limit of %d open %s has been reached", total, s.what), 1)
	case s.byUser[user.Username] >= own:
		return apierrors.NewTooManyRequests(fmt.Sprintf("the limit of %d open %s for one user has been reached", own, s.what), 1)
	}
	s.open++
	s.byUser[user.Username]++
	s.closed.Add(1)
	return nil
}

func (s *streamSet) remove(user *authn.User) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	if s.byUser[user.Username]--; s.byUser[user.Username] == 0 {
		delete(s.byUser, user.Username)
	}
	s.closed.Done()
}

// CloseWatches ends every watch and refuses new ones. It returns once they have all closed.
func (h *Handler) CloseWatches() { h.watches.close() }

// CloseConnections does the same for the requests that are being passed on.
func (h *Handler) CloseConnections() { h.connections.close() }

func (s *streamSet) close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	defer time.AfterFunc(watchCloseGrace, s.cutOff).Stop()
	s.closed.Wait()
	s.cutOff() // for the sockets that only wait for their peers to hang up
}

// sendTimeout allows a large event the time that a poor link needs for it.
func (h *Handler) sendTimeout(size int) time.Duration {
	const bytesPerTimeout = 128 << 10
	return h.StallTimeout * time.Duration(1+size/bytesPerTimeout)
}
