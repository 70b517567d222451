// Package controller holds the loops that act on objects by themselves. They write through the same
// pipeline as clients, keep no copy of the data, and do nothing while nothing is due.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// Set is what the controllers work with.
type Set struct {
	Catalog  *resources.Catalog
	Registry *resources.Registry
	Store    *sqlstore.Store
	Hub      *watchhub.Hub
	Logger   *slog.Logger

	// Disabled names those of the Optional controllers that are off.
	Disabled []string
	// EventTTL is counted in the store's uptime.
	EventTTL   time.Duration
	OwnService OwnService

	lacksAccessDefaults bool // the start could not write them
}

// persist runs work until it succeeds or ctx ends. Nobody is there to restart a controller that gave up.
func (s *Set) persist(ctx context.Context, what string, work func(context.Context) error) {
	ctx = resources.WithYielder(ctx, nil) // a reconcile that starts this keeps its own
	const firstPause = 100 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, time.Minute) {
		err := work(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, sqlstore.ErrCompacted) { // no failure: it only has to list again
			pause = firstPause
		} else if !sqlstore.IsTransient(err) {
			s.Logger.Error(what+" failed; it will be tried again", "error", err)
		}
		if sleep(ctx, pause) != nil {
			return
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
