package authn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

const (
	// maxUnsaved is how much of a token's life a power cut can give back to somebody who keeps using it.
	maxUnsaved = 10 * time.Minute
	// maxSaveWait is how long a request waits for the expiry of its token to become durable.
	maxSaveWait       = 500 * time.Millisecond
	maxScheduledSaves = 4096
	minRetryDelay     = 250 * time.Millisecond
)

// uptimeSaver keeps a crash from making an expired token valid again. Tokens expire by the store's uptime, and a crash takes
// the uptime back to the last commit. So the uptime is saved when a token expires, and now and then while one is used.
type uptimeSaver struct {
	store       *sqlstore.Store
	startUptime time.Duration
	controller  *reconcile.Controller[reconcile.Singleton]

	mu sync.Mutex
	// schedule has the uptimes at which to save, in order.
	schedule []time.Duration
	// All requests share one wait for the next save, so that a stalled disk holds them up once. stopWaiting is nil after a save.
	waiting     <-chan struct{}
	stopWaiting context.CancelFunc
}

func newUptimeSaver(rt *reconcile.Runtime, startUptime time.Duration) *uptimeSaver {
	s := &uptimeSaver{store: rt.Store, startUptime: startUptime}
	s.controller = reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name: "token-uptime", Reconcile: s.Reconcile, InitialBackoff: minRetryDelay, OnEveryServer: true,
	})
	return s
}

// saveAfter schedules a save for the expiry of a token that has no object. Those of one minute share a write.
func (s *uptimeSaver) saveAfter(expiresAt time.Duration) {
	s.saveAt(expiresAt.Truncate(time.Minute) + time.Minute)
}

func (s *uptimeSaver) saveAt(uptime time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, isScheduled := slices.BinarySearch(s.schedule, uptime); !isScheduled {
		s.schedule = slices.Insert(s.schedule, i, uptime)
		s.schedule = s.schedule[:min(len(s.schedule), maxScheduledSaves)]
		s.controller.Add(reconcile.Singleton{})
	}
}

// hasPassed reports whether a token's uptime has come. It gives the disk a moment to make that durable, before anybody is told.
func (s *uptimeSaver) hasPassed(ctx context.Context, expiresAt time.Duration) bool {
	now := s.store.Uptime()
	if now < expiresAt {
		s.limitUnsaved(now, maxUnsaved)
		return false
	}
	if s.store.Clock().Saved() < expiresAt {
		saved := s.nextSave()
		s.saveAt(expiresAt)
		select {
		case <-saved:
		case <-ctx.Done():
		}
	}
	return true
}

// nextSave returns a channel that is closed by the next save, or after maxSaveWait.
func (s *uptimeSaver) nextSave() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopWaiting == nil {
		ctx, cancel := context.WithTimeout(context.Background(), maxSaveWait)
		s.waiting, s.stopWaiting = ctx.Done(), cancel
	}
	return s.waiting
}

// limitUnsaved schedules a save once more than limit is unsaved. Soon after a start it does so each time that the
// process has doubled its age, so a server that keeps crashing still counts half of its time.
func (s *uptimeSaver) limitUnsaved(now, limit time.Duration) {
	const minInterval = 2 * time.Second
	saved := s.store.Clock().Saved()
	if due := saved + min(max(saved-s.startUptime, minInterval), limit); now > due {
		s.saveAt(due)
	}
}

// Reconcile saves the uptime if a scheduled time has passed and no other commit has saved it since.
func (s *uptimeSaver) Reconcile(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
	if s.isSaveDue() {
		err := s.store.Clock().Save(ctx)
		if errors.Is(err, sqlstore.ErrUnavailable) { // without backing off, so that the save comes as soon as the database is back
			return reconcile.Result{After: minRetryDelay}, err
		} else if err != nil {
			return reconcile.Result{}, err
		}
	}
	if next, isScheduled := s.dropSaved(); isScheduled {
		return reconcile.Result{After: timeUntil(s.store, next)}, nil
	}
	return reconcile.Result{}, nil
}

func (s *uptimeSaver) isSaveDue() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	passed, _ := slices.BinarySearch(s.schedule, s.store.Uptime())
	return passed > 0 && s.schedule[passed-1] > s.store.Clock().Saved()
}

// dropSaved removes the times that have been saved, wakes the requests that wait for them, and returns the next time.
func (s *uptimeSaver) dropSaved() (next time.Duration, isScheduled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := s.store.Clock().Saved()
	before := len(s.schedule)
	s.schedule = slices.DeleteFunc(s.schedule, func(at time.Duration) bool { return at <= saved })
	if len(s.schedule) < before && s.stopWaiting != nil {
		s.stopWaiting()
		s.stopWaiting = nil
	}
	if len(s.schedule) == 0 {
		return 0, false
	}
	return s.schedule[0], true
}

// timeUntil returns a positive delay for a reconcile.Result, even if the uptime has passed.
func timeUntil(store *sqlstore.Store, uptime time.Duration) time.Duration {
	return max(uptime-store.Uptime(), time.Millisecond)
}
