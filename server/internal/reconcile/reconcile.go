// Package reconcile runs controllers. A controller says what it watches and how a change maps to keys, and has a
// Reconcile method. This package owns the queue, the workers, retries, timers, leadership, metrics and shutdown.
//
//	func New(rt *reconcile.Runtime) reconcile.Runner {
//		c := &controller{configMaps: resources.NewClient[*corev1.ConfigMap](rt.Registry)}
//		return reconcile.New(rt, reconcile.Options[reconcile.Key]{
//			Name:      "example",
//			Reconcile: c.Reconcile,
//			Sources:   []reconcile.Source[reconcile.Key]{reconcile.For(resources.NewTable(c.configMaps, project))},
//		})
//	}
//
// # Concurrency
//
// One key is never reconciled twice at once. Different keys are, so that their writes share commits.
// A reconcile that waits for a webhook gives up its worker meanwhile, so a slow or failing key holds up no other.
// An idle controller has one goroutine, and no timers but those that it has asked for.
//
// # Testing
//
// Keep a controller's decisions in pure functions, and test those with tables. The queue uses the time package,
// so testing/synctest controls its timers. Timestamps come from [Runtime.Now].
package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// Key names an object of the resource that a controller is for. A controller may use another comparable type.
type Key = resources.Key

// Singleton is the key of a controller that looks at everything in one pass.
type Singleton struct{}

func (Singleton) String() string { return "all" }

// Func makes the world agree with what one key calls for. It reads the present state, and is told nothing of what changed.
//
// If it returns an error or panics, the key is tried again after a delay that doubles up to a limit, and that
// a success resets. That goes for refusals too, since a quota or a webhook may relent. The one error that is
// not retried is the refusal of a namespace that is being deleted. A change to the key starts a new try at once.
//
// An error is logged when it differs from the key's last one, unless it is a lost race or the store has logged its cause.
type Func[K comparable] func(ctx context.Context, key K) (Result, error)

// Result says when a key is due again. It counts even if it comes with an error.
type Result struct {
	// After, if set, has the key reconciled again after this time at the latest. It replaces any earlier request.
	After time.Duration
	// NotBefore, if set, holds the key back for this time, so that the changes that come meanwhile share one reconcile.
	NotBefore time.Duration
}

// Runtime is what all controllers of a server share.
type Runtime struct {
	Registry *resources.Registry
	Store    *sqlstore.Store
	Logger   *slog.Logger
	// Now is the wall clock, for timestamps. It can jump, so never measure a duration with it.
	Now func() time.Time
	// Metrics gets the figures of each controller.
	Metrics prometheus.Registerer
}

// Runner is a controller with keys of any type, or a group of controllers.
type Runner interface {
	// Run blocks until ctx has ended and every reconcile has returned.
	Run(ctx context.Context) error
}

// Group runs several controllers as one.
type Group []Runner

// Run runs them all.
func (g Group) Run(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, runner := range g {
		running.Go(func() error { return runner.Run(ctx) })
	}
	return running.Wait()
}

// IgnoreNotFound returns nil for the error of an object that does not exist, and any other as it is.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IsRace reports whether a write failed because another write came first.
func IsRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// IsRefusal reports whether validation, admission or a webhook has stopped a write. Users should hear of those.
func IsRefusal(err error) bool {
	return errors.Is(err, resources.ErrWebhook) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsForbidden(err) && !isNamespaceTerminating(err)
}

type mayNotWaitKey struct{}

// IsPostponed reports whether a reconcile's write may have failed only because too many others are waiting for webhooks.
// Return such an error without telling users of it. The key is tried again as soon as there is room.
func IsPostponed(ctx context.Context, err error) bool {
	return errors.Is(err, resources.ErrWebhook) && ctx.Value(mayNotWaitKey{}) != nil
}

// isOutage reports whether the store has failed for every key, and not because one object is damaged.
func isOutage(err error) bool {
	return sqlstore.IsTransient(err) && !errors.As(err, new(*sqlstore.DamagedError))
}

func isNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
