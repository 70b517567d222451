package sqlite

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// standalone is the backend.Coordinator of a database that no other server uses.
type standalone struct {
	readers *backend.Pool
	state   *logstate.State
}

func (standalone) Sync(context.Context) error          { return nil }
func (standalone) SyncTo(context.Context, int64) error { return nil }
func (standalone) Announce(backend.Conn, int64) error  { return nil }
func (standalone) WhileConnected() context.Context     { return context.Background() }

func (standalone) Status() backend.CoordinatorStatus {
	return backend.CoordinatorStatus{IsLeading: true}
}

func (standalone) Lead(ctx context.Context, _ string, work func(context.Context) error) error {
	return work(ctx)
}

func (s standalone) Bounds(ctx context.Context) (history backend.History, err error) {
	err = s.readers.Use(ctx, func(db backend.Conn) (err error) {
		history, err = tables.ReadHistory(db)
		return err
	})
	s.state.Observe(history.Head)
	return history, err
}

func (standalone) BeginBatch(db backend.Conn) (head int64, err error) {
	err = db.Row(`SELECT ` + backend.NewestRevision).Scan(&head)
	return head, err
}

func (s standalone) HistoryDropped(_ context.Context, head, collectedBytes int64) error {
	s.state.HistoryDropped(head, collectedBytes)
	return nil
}
