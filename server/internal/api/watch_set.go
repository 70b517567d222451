package api

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/sqlstore"
)

// watchCloseGrace is how long a watch gets to say goodbye when the server stops.
const watchCloseGrace = 600 * time.Millisecond

// watchSet counts the open watches, and ends them when the server stops.
type watchSet struct {
	most int
	// running ends when watches should close, and grace when those still open are to be cut off.
	running, grace context.Context
	stop, cutOff   context.CancelFunc
	closed         sync.WaitGroup

	mu   sync.Mutex
	open int
}

func newWatchSet(most int) *watchSet {
	s := &watchSet{most: most}
	s.running, s.stop = context.WithCancel(context.Background())
	s.grace, s.cutOff = context.WithCancel(context.Background())
	return s
}

func (s *watchSet) add() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.running.Err() != nil:
		return sqlstore.ErrStopped
	case s.open >= s.most:
		return apierrors.NewTooManyRequests(fmt.Sprintf("the limit of %d open watches has been reached", s.most), 1)
	}
	s.open++
	s.closed.Add(1)
	return nil
}

func (s *watchSet) remove() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	s.closed.Done()
}

// CloseWatches ends every watch and refuses new ones. It returns once they have all closed.
func (h *Handler) CloseWatches() {
	s := h.watches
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
