package sqlstore

import (
	"context"
	"errors"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// Head returns the newest revision that the store knows of, and a channel that closes when it learns of a newer one.
// It reads nothing, so it can trail a commit that another server has acknowledged. Bounds cannot.
func (s *Store) Head() (int64, <-chan struct{}) { return s.state.Head() }

// Bounds asks the database for the oldest and the newest revision that can be listed or watched from.
func (s *Store) Bounds(ctx context.Context) (oldest, newest int64, err error) {
	history, err := s.coordinator.Bounds(ctx)
	return history.Watermark, history.Head, err
}

// CheckNotLost fails with ErrCompacted for a revision within the Bounds that the database does not have.
// A client can hold one if PostgreSQL has gone back in time. SQLite's history starts anew after that, so the Bounds tell.
func (s *Store) CheckNotLost(ctx context.Context, revision int64) error {
	if head, _ := s.state.Newest(); !s.traits.IsRemote || revision == head {
		return nil
	}
	return s.readers.Use(ctx, func(db backend.Conn) error { return errors.Join(db.QueueCheckNotLost(revision), db.Flush()) })
}
