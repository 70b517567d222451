package sqlstore

import (
	"errors"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// The errors of reads.
var (
	// ErrNotFound is for a key that does not exist, or has been deleted.
	ErrNotFound = backend.ErrNotFound
	// ErrCompacted is for a revision that can no longer be read. The caller has to list again.
	ErrCompacted = backend.ErrCompacted
	// ErrFuture is for a revision that has not been reached.
	ErrFuture = backend.ErrFuture
	// ErrWrongKey is for a DataKey whose wrapping key was not given.
	ErrWrongKey = record.ErrWrongKey
)

// The refusals of a write, which has then changed nothing.
var (
	// ErrConflict says that the key is not at the expected revision.
	ErrConflict = backend.ErrConflict
	// ErrGuard says that Write.Guard does not hold.
	ErrGuard = errors.New("the guarding key is not at the expected revision")
	// ErrRedefined says that Write.Definition does not hold.
	ErrRedefined = errors.New("the defining key is not at the expected revision")
	// ErrTaken says that another key has one of the record's exclusive tags.
	ErrTaken = backend.ErrTaken
	// ErrNoRoom says that the disk is full, or that the database has reached Options.MaxBytes.
	ErrNoRoom = backend.ErrNoRoom
	// ErrKeyTooLong says that PostgreSQL cannot index the key with its tags.
	ErrKeyTooLong = backend.ErrKeyTooLong
	// ErrNotLeader is for a write under the context of Lead, after another server may have taken over.
	ErrNotLeader error = backend.ErrNotLeader
	// ErrNotOwner is for a write under the context of AgentOwner.Fence, about an agent that another server owns.
	ErrNotOwner error = postgres.ErrNotOwner
)

// The failures of the store as a whole.
var (
	// ErrStopped is for a call after Run has returned, or after Close.
	ErrStopped = backend.ErrStopped
	// ErrFileLost says that a file was deleted, replaced or overwritten. No write is taken until the store is opened again.
	ErrFileLost = backend.ErrFileLost
	// ErrUnsound says that the database is so damaged that it could give wrong answers. The log has the cause.
	ErrUnsound = backend.ErrUnsound
	// ErrUnavailable says that PostgreSQL cannot be used now. Nothing has been written.
	ErrUnavailable = backend.ErrUnavailable
	// ErrUnknownOutcome says that PostgreSQL did not answer a commit, which may or may not have taken effect.
	ErrUnknownOutcome = backend.ErrUnknownOutcome
)

// DamagedError is the error for an object whose stored version fails its checksum.
// A write that names that version's revision deletes or overwrites it as usual.
type DamagedError = record.DamagedError

// IsTransient reports whether an error comes of a state that may pass. The caller should try again later, and need not log it:
// the store has logged it once, or it is the ordinary end of a term as leader.
func IsTransient(err error) bool { return backend.IsTransient(err) }

// IsDamage reports whether an error says that the database is damaged, or that its disk cannot read it.
func IsDamage(err error) bool { return integrity.IsDamage(err) }
