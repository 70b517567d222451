package controller

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// ExpireEvents deletes each Event once it has gone unchanged for ttl of the store's uptime, until ctx ends.
func (s *Set) ExpireEvents(ctx context.Context, ttl time.Duration) error {
	events := s.core("events")
	all, err := events.Select("", "", "")
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		s.persist(ctx, "expiring events", func(ctx context.Context) error {
			if err := s.deleteWrittenBy(ctx, events, all.Resource, s.Store.Uptime()-ttl); err != nil {
				return err
			}
			oldest, err := s.Store.OldestWrite(ctx, all.Resource)
			if err != nil {
				return err
			}
			// None falls due before the oldest. The floor lets a steady stream of them share commits.
			return sleep(ctx, max(ttl-(s.Store.Uptime()-oldest), ttl/60, 10*time.Millisecond))
		})
	}
	return nil
}

func (s *Set) deleteWrittenBy(ctx context.Context, resource *resources.Resource, storedAs string, uptime time.Duration) error {
	evenIfChanged := func(*sqlstore.Record) bool { return false }
	for from := ""; ; {
		page, err := s.Store.WrittenBy(ctx, storedAs, uptime, from)
		if err != nil {
			return err
		}
		err = s.Registry.DeleteVersions(ctx, &resources.Request{Resource: resource}, &metav1.DeleteOptions{}, page.Records, evenIfChanged)
		if from = page.Next; err != nil || from == "" {
			return err
		}
	}
}
