package backend

import (
	"context"
	"time"
)

// Coordinator keeps a server in step with the others that share its database: it learns of their commits, tells them
// of its own, and elects leaders. On SQLite there are no others, so it is always up to date and always the leader.
type Coordinator interface {
	// Sync returns once this server knows of every commit that any server had acknowledged when it was called.
	Sync(ctx context.Context) error
	// SyncTo is Sync, but returns at once if the revision is known already.
	SyncTo(ctx context.Context, revision int64) error
	// Bounds returns the history as of a moment after the call.
	Bounds(ctx context.Context) (History, error)

	// BeginBatch is the first step of a transaction of writes. It returns the revision that the first write follows.
	BeginBatch(db Conn) (head int64, err error)
	// Announce has the open transaction wake the other servers when it commits.
	Announce(db Conn, head int64) error
	// HistoryDropped has every reader list again, after a commit that moved the watermark to head.
	HistoryDropped(ctx context.Context, head, collectedBytes int64) error

	// Lead runs work whenever this server wins the named election, with a context that is fenced and that ends with the term.
	Lead(ctx context.Context, election string, work func(context.Context) error) error
	// WhileConnected returns a context that ends once the database has been unreachable for some seconds.
	WhileConnected() context.Context
	Status() CoordinatorStatus
}

// DefaultElection is the one that every server stands in. Its winner compacts the log and runs the controllers.
const DefaultElection = ""

// CoordinatorStatus is known without asking the database.
type CoordinatorStatus struct {
	// IsLeading is about the DefaultElection.
	IsLeading       bool
	WaitsForStandby bool
}

// History is the span of revisions that can be read. Compaction has dropped the changes up to the watermark.
type History struct{ Watermark, Head int64 }

// Check fails with ErrCompacted or ErrFuture for a revision outside the history.
func (h History) Check(revision int64) error {
	switch {
	case revision < h.Watermark:
		return ErrCompacted
	case revision > h.Head:
		return ErrFuture
	}
	return nil
}

// Sleep waits for a duration. It reports false if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
