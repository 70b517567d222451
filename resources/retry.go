package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/coracle/coracle/sqlstore"
)

// currentVersion is an object as it is stored. For one that does not exist, the record and the object are empty.
type currentVersion struct {
	record sqlstore.Record
	object Object
	// damage is set if the record cannot be trusted. The object is then a placeholder.
	damage error
}

func (v *currentVersion) exists() bool { return v.record.Revision != 0 }

// attemptFunc is one attempt at a write, from its read to its commit.
type attemptFunc func(*currentVersion) (Result, error)

// retryOnConflict calls attempt on the current version until no other write gets between its read and its commit.
// If that removes the object, its companions are deleted too.
func (w *write) retryOnConflict(ctx context.Context, attempt attemptFunc) (Result, error) {
	result, err := w.attemptOnce(ctx, attempt)
	if isConflict(err) {
		result, err = w.retryUnderKeyLock(ctx, attempt)
	}
	if err != nil || !result.Deleted {
		return result, err
	}
	return result, w.deleteCompanions(ctx)
}

// retryUnderKeyLock has the writes that have conflicted once go one at a time. Otherwise n writers of one object would make n² attempts.
func (w *write) retryUnderKeyLock(ctx context.Context, attempt attemptFunc) (Result, error) {
	if err := w.held.LockKey(ctx, &w.registry.contendedKeys, w.key()); err != nil {
		return Result{}, err
	}
	defer w.held.UnlockKey()
	for {
		if result, err := w.attemptOnce(ctx, attempt); !isConflict(err) {
			return result, err
		}
	}
}

func isConflict(err error) bool {
	return errors.Is(err, sqlstore.ErrConflict) || errors.Is(err, sqlstore.ErrTaken)
}

func (w *write) attemptOnce(ctx context.Context, attempt attemptFunc) (_ Result, err error) {
	if definition := w.Resource.definition; definition != nil {
		if definition.ConvertsByWebhook() {
			if err := checkMayWait(ctx); err != nil {
				return Result{}, err
			}
			// Any step may call the conversion webhook, so a controller gives up its worker for the whole attempt.
			if yielder := contextYielder(ctx); yielder != nil {
				yielder.Yield()
				defer func() { err = cmp.Or(err, yielder.Resume(ctx)) }()
			}
		}
		defer w.recoverPanic(&err)
	}
	defer w.held.Unreserve()
	current, err := w.readCurrent(ctx)
	if err != nil {
		return Result{}, err
	}
	return attempt(current)
}

// recoverPanic is deferred around the libraries that run users' schemas, since a write may have no HTTP handler to catch their panic.
func (w *write) recoverPanic(err *error) {
	if cause := recover(); cause != nil {
		w.registry.logger.Error("panic", "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("panic: %v", cause)
	}
}

// readCurrent reads and decodes the request's object. For a large one, it first reserves memory in w.held.
func (w *write) readCurrent(ctx context.Context) (*currentVersion, error) {
	budget := w.registry.largeObjects
	if definition := w.Resource.definition; definition != nil && definition.Budget != nil {
		budget = definition.Budget
	}
	record, err := w.registry.store.Get(ctx, w.key())
	if size := len(record.Body); !w.held.TryReserve(budget, size) {
		record.Body = nil // so that the wait holds no memory
		if err := w.held.Reserve(ctx, budget, size); err != nil {
			return nil, err
		}
		record, err = w.registry.store.Get(ctx, w.key())
	}
	if damaged := w.ownDamage(err); damaged != nil {
		return &currentVersion{record: *damaged, object: w.Resource.encoder.Placeholder(damaged), damage: err}, nil
	}
	if err != nil && !errors.Is(err, sqlstore.ErrNotFound) {
		return nil, err
	}
	obj, err := w.Resource.stored.Decode(&record)
	if err != nil {
		return nil, err
	}
	return &currentVersion{record: record, object: obj}, nil
}
