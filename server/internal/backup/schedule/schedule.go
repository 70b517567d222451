// Package schedule takes backups while a server runs, and deletes old ones.
//
// A regular backup is due after each interval of the store's uptime, if anything has changed. An extra one is taken
// at once after a revocation. Nothing that matters is kept in memory: the newest backup says when the next is due,
// and which revocations are still unsaved. So a restart or a power cut loses nothing, and the wall clock plays no part.
//
// A [Scheduler] is a controller with one key. It runs on every server that has a backup directory.
package schedule

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/server/internal/backup"
	"github.com/coracle/coracle/server/internal/backup/revocation"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

const (
	// revocationDelay lets the revocations of one command share a backup.
	revocationDelay = 100 * time.Millisecond
	// A script that revokes without end must not wear the disk out. After extraBurst backups, it gets one in each extraInterval.
	extraBurst    = 30
	extraInterval = 2 * time.Minute
	// extraRetry is the longest delay after a failure while a revocation is unsaved.
	extraRetry = 30 * time.Second
	// shutdownTimeout is how long a stop waits for the backup of a revocation.
	shutdownTimeout = 10 * time.Second
)

// Options say where backups go, after how much of the store's uptime, and how many stay.
type Options struct {
	Dir      string
	Interval time.Duration
	Keep     int
	// FirstAt is the uptime before which a new database has nothing worth saving.
	FirstAt time.Duration
	// DataDir, if set, records which disk Dir is on.
	DataDir *datadir.Dir
	// Rotated is signalled when the administrator has a new token.
	Rotated <-chan struct{}
}

// Scheduler takes the backups of one server.
type Scheduler struct {
	Options
	rt          *reconcile.Runtime
	service     *backup.Service
	revocations *revocation.Log
	// checkInterval is the longest time between two reconciles, and the delay after a failure.
	checkInterval time.Duration
	// sawRotation is set when Rotated is signalled, until the next reconcile.
	sawRotation atomic.Bool

	// Only reconciles use the rest, one at a time.
	disk         *diskGuard
	extras       *rate.Limiter
	seenRevision int64  // at the last reconcile
	verified     string // the last backup found to be intact
	// databases has the UIDs that have been read from backups whose header lacks one, by path.
	databases map[string]types.UID
	// savedThrough is a revision up to which every revocation is in a backup.
	savedThrough int64
	// hasUnsavedKeys is set if the CA or the administrator's token has changed since the last backup.
	hasUnsavedKeys bool
}

// New returns a scheduler, which reads nothing until it runs. The runtime's clock only labels the files.
func New(rt *reconcile.Runtime, service *backup.Service, options Options) *Scheduler {
	return &Scheduler{
		Options: options, rt: rt, service: service, revocations: revocation.NewLog(rt.Store),
		checkInterval: min(options.Interval/4, 10*time.Minute),
		disk:          newDiskGuard(options.DataDir),
		extras:        rate.NewLimiter(rate.Every(extraInterval), extraBurst),
		databases:     map[string]types.UID{},
	}
}

// Run takes backups until ctx ends. It then saves a revocation that came just before.
func (s *Scheduler) Run(ctx context.Context) error {
	err := reconcile.New(s.rt, reconcile.Options[reconcile.Singleton]{
		Name:           "backups",
		OnEveryServer:  true,
		Reconcile:      s.reconcile,
		Sources:        []reconcile.Source[reconcile.Singleton]{reconcile.AtStart(reconcile.Singleton{}), s.revocationSource()},
		InitialBackoff: s.checkInterval,
		MaxBackoff:     s.checkInterval,
		LogFailure:     s.logFailure,
	}).Run(ctx)
	s.saveAtShutdown(ctx)
	return err
}

// revocationSource makes a reconcile due after a revocation or a rotation. Other changes, such as heartbeats, cause none.
func (s *Scheduler) revocationSource() reconcile.Source[reconcile.Singleton] {
	changed := make(chan struct{}, 1)
	return reconcile.Source[reconcile.Singleton]{
		Subscribe: func(reconcile.Queue[reconcile.Singleton]) (stop func()) {
			return s.revocations.Subscribe(func() {
				select {
				case changed <- struct{}{}:
				default:
				}
			})
		},
		Run: func(ctx context.Context, queue reconcile.Queue[reconcile.Singleton]) error {
			for {
				select {
				case <-ctx.Done():
					return nil
				case <-s.Rotated:
					s.sawRotation.Store(true)
					queue.Add(reconcile.Singleton{})
				case <-changed:
					if s.findsNewRevocation(ctx) {
						queue.Add(reconcile.Singleton{})
					}
				}
			}
		},
	}
}

func (s *Scheduler) findsNewRevocation(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(revocationDelay):
	}
	known := s.revocations.Newest()
	_ = s.revocations.CatchUp(ctx) // the next reconcile tries again, and reports a failure
	return s.revocations.Newest() != known
}

func (s *Scheduler) reconcile(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
	wait, err := s.saveIfDue(ctx)
	if errors.Is(err, sqlstore.ErrUnavailable) && s.rt.Store.Sync(ctx) != nil {
		err = nil // the store reports an outage itself
	}
	if err != nil && s.hasUnsavedRevocation() {
		wait = min(wait, extraRetry)
	}
	return reconcile.Result{After: max(wait, time.Millisecond)}, err
}

// logFailure logs only the first of a run of failures. Their texts can differ, as in the name of a temporary file.
func (s *Scheduler) logFailure(err error, _ reconcile.Singleton, failures int) {
	if failures == 1 {
		s.rt.Logger.Error("the scheduled backup failed; it will be tried again", "dir", s.Dir, "error", err)
	}
}

func (s *Scheduler) saveAtShutdown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if len(s.Rotated) > 0 {
		s.sawRotation.Store(true)
	}
	if s.revocations.CatchUp(ctx) != nil || !s.hasUnsavedRevocation() {
		return
	}
	s.extras.SetLimit(rate.Inf)
	if _, err := s.saveIfDue(ctx); err != nil {
		s.rt.Logger.Error("the server stops with a revocation that no backup has", "dir", s.Dir, "error", err)
	}
}

func (s *Scheduler) hasUnsavedRevocation() bool {
	return s.hasUnsavedKeys || s.sawRotation.Load() || s.revocations.Newest() > s.savedThrough
}
