package controller

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/sqlstore"
)

// expireEvents deletes each Event once it has gone unchanged for too long.
func (s *Set) expireEvents(ctx context.Context) error {
	for ttl := s.EventTTL; ; {
		if err := s.deleteWrittenBy(ctx, storedEvents, s.Store.Uptime()-ttl); err != nil {
			return err
		}
		oldest, err := s.Store.OldestWrite(ctx, storedEvents)
		if err != nil {
			return err
		}
		// None falls due before the oldest. The floor lets a steady stream of them share commits.
		if err := sleep(ctx, max(ttl-(s.Store.Uptime()-oldest), ttl/60, 10*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (s *Set) deleteWrittenBy(ctx context.Context, storedAs string, uptime time.Duration) error {
	evenIfChanged := func(*sqlstore.Record) bool { return false }
	for from := ""; ; {
		page, err := s.Store.WrittenBy(ctx, storedAs, uptime, from)
		if err != nil {
			return err
		}
		expiry := s.request(sqlstore.Key{Resource: storedAs})
		expiry.SkipsWebhooks = true
		err = s.Registry.DeleteVersions(ctx, expiry, &metav1.DeleteOptions{}, page.Records, evenIfChanged)
		if from = page.Next; err != nil || from == "" {
			return err
		}
	}
}
