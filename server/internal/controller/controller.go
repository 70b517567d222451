// Package controller holds the loops that act on objects by themselves. They write through the same
// pipeline as clients, keep no copy of the data, and do nothing while nothing is due.
package controller

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// fieldManager is the name under which the controllers' fields are tracked.
const fieldManager = "coracle"

// Set is what the controllers work with.
type Set struct {
	Catalog  *resources.Catalog
	Registry *resources.Registry
	Store    *sqlstore.Store
	Hub      *watchhub.Hub
	Logger   *slog.Logger
}

func (s *Set) core(plural string) *resources.Resource {
	return s.Catalog.Lookup(corev1.SchemeGroupVersion.WithResource(plural))
}

// persist runs work until it succeeds or ctx ends. Nobody is there to restart a controller that gave up.
func (s *Set) persist(ctx context.Context, what string, work func(context.Context) error) {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Minute) {
		err := work(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		s.Logger.Error(what+" failed; it will be tried again", "error", err)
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

// eachPage visits a selection as it is at the time of each page, without bodies.
func (s *Set) eachPage(ctx context.Context, selection sqlstore.Selection, visit func([]sqlstore.Record) error) error {
	query := sqlstore.ListQuery{Selection: selection, MaxRecords: 512, OmitBodies: true}
	for {
		page, err := s.Store.List(ctx, query)
		if err != nil {
			return err
		}
		if err := visit(page.Records); err != nil || page.Next == "" {
			return err
		}
		query.From = page.Next
	}
}
