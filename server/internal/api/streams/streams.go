// Package streams bounds the long-running requests of one kind, such as watches or proxied connections, in all and for each user.
// It also ends them when the server stops. A Set is safe for concurrent use.
package streams

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/sqlstore"
)

// CloseGrace is how long a stream gets to send its last message, before its connection is closed.
const CloseGrace = 600 * time.Millisecond

// Set counts open streams.
type Set struct {
	plural  string
	maxOpen int

	running, grace context.Context
	stop, endGrace context.CancelFunc
	removed        sync.WaitGroup

	mu     sync.Mutex
	open   int
	byUser map[string]int
}

// NewSet returns an empty set. Errors call its streams by plural, such as "watches".
func NewSet(plural string, maxOpen int) *Set {
	s := &Set{plural: plural, maxOpen: maxOpen, byUser: map[string]int{}}
	s.running, s.stop = context.WithCancel(context.Background())
	s.grace, s.endGrace = context.WithCancel(context.Background())
	return s
}

// Running returns a context that ends when the streams should close.
func (s *Set) Running() context.Context { return s.running }

// Grace returns a context that ends at most CloseGrace after Running, when the streams that are still open must be cut off.
func (s *Set) Grace() context.Context { return s.grace }

// Add counts a new stream, or refuses it. The caller removes it when it has ended.
func (s *Set) Add(user *authn.User) error {
	perUser, total := user.StreamLimits(s.maxOpen)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.running.Err() != nil:
		return sqlstore.ErrStopped
	case s.open >= total:
		return apierrors.NewTooManyRequests(fmt.Sprintf("the limit of %d open %s has been reached", total, s.plural), 1)
	case s.byUser[user.Username] >= perUser:
		return apierrors.NewTooManyRequests(fmt.Sprintf("the limit of %d open %s for one user has been reached", perUser, s.plural), 1)
	}
	s.open++
	s.byUser[user.Username]++
	s.removed.Add(1)
	return nil
}

// Remove undoes an Add.
func (s *Set) Remove(user *authn.User) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	s.byUser[user.Username]--
	if s.byUser[user.Username] == 0 {
		delete(s.byUser, user.Username)
	}
	s.removed.Done()
}

// Len returns the number of open streams.
func (s *Set) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

// Close ends every stream and refuses new ones. It returns once they have all been removed.
func (s *Set) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	defer time.AfterFunc(CloseGrace, s.endGrace).Stop()
	s.removed.Wait()
	s.endGrace() // for the sockets that only wait for their peers to hang up
}
