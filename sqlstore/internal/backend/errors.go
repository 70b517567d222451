package backend

import (
	"errors"
	"fmt"

	"github.com/coracle/coracle/sqlstore/internal/record"
)

// The outcomes that callers tell apart. Package sqlstore exports and explains them.
var (
	ErrNotFound       = errors.New("no such key")
	ErrConflict       = errors.New("the key is not at the expected revision")
	ErrTaken          = errors.New("another key has an exclusive tag of the record")
	ErrNoRoom         = errors.New("there is no room for the write")
	ErrCompacted      = errors.New("the revision has been compacted")
	ErrFuture         = errors.New("the revision has not been reached")
	ErrStopped        = errors.New("the store has stopped")
	ErrFileLost       = errors.New("a file of the database is no longer in its place")
	ErrUnsound        = errors.New("the database could give wrong answers")
	ErrUnavailable    = errors.New("the database is unavailable")
	ErrUnknownOutcome = errors.New("the database did not answer a commit, which may or may not have taken effect")
	ErrKeyTooLong     = errors.New("a name, or the UID of an owner, is too long for PostgreSQL to index")

	ErrDiskFull = fmt.Errorf("%w: the disk is full", ErrNoRoom)
)

// ErrNotLeader is the outcome of a leader's write that reaches its commit after the term has ended.
const ErrNotLeader FenceError = "this server is no longer the leader"

// IsTransient reports whether an error comes of a state that may pass, and that the caller need not log.
func IsTransient(err error) bool {
	return errors.Is(err, ErrNoRoom) || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnknownOutcome) ||
		errors.Is(err, ErrFileLost) || errors.Is(err, ErrUnsound) || errors.Is(err, ErrNotLeader) ||
		errors.As(err, new(*record.DamagedError))
}
