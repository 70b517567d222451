package controller

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// discard removes objects that are not served at once, since no client could finalize them.
func (s *Set) discard(ctx context.Context, records []sqlstore.Record) error {
	var deletes errgroup.Group
	deletes.SetLimit(64) // they share commits
	for _, record := range records {
		deletes.Go(func() error {
			if _, err := s.Store.Commit(ctx, sqlstore.Write{Operation: sqlstore.Delete, Record: record}); !errors.Is(err, sqlstore.ErrConflict) {
				return err
			}
			return nil
		})
	}
	return deletes.Wait()
}

func (s *Set) count(ctx context.Context, selection sqlstore.Selection) (count int, err error) {
	err = s.eachPage(ctx, selection, func(records []sqlstore.Record) error {
		count += len(records)
		return nil
	})
	return count, err
}

// awaitEmpty returns when the selection may be empty. Nothing new can enter it, so counting deletions is enough.
func (s *Set) awaitEmpty(ctx context.Context, selection sqlstore.Selection) error {
	watcher, err := s.Hub.Watch(ctx, watchhub.Request{Selection: selection})
	if err != nil {
		return err
	}
	defer watcher.Close()
	left, err := s.count(ctx, selection)
	for err == nil && left > 0 {
		var events []*watchhub.Event
		events, err = watcher.Next(ctx)
		for _, event := range events {
			if event.Type == watch.Deleted {
				left--
			}
		}
	}
	return err
}
