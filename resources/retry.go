package resources

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/coracle/coracle/sqlstore"
)

// Changing an object takes about ten times its size in memory, however small the request.
// So objects past smallObjectBytes share a budget.
const (
	smallObjectBytes  = 16 << 10
	largeObjectBudget = 4 << 20
)

// version is an object as it is stored, and decoded. For one that does not exist, it is empty.
type version struct {
	record sqlstore.Record
	stored Object
	// damage is set if the record cannot be trusted. The object is then a stand-in.
	damage error
}

func (v *version) exists() bool { return v.record.Revision != 0 }

// retry runs an attempt on the current version until no other write gets between its read and its commit.
// Those that have lost once take turns, or n writers of one object would make n² attempts.
func (r *Registry) retry(ctx context.Context, req *Request, attempt func(*version) (Result, error)) (Result, error) {
	result, err := r.withCurrent(ctx, req, attempt)
	if !lostRace(err) {
		return result, err
	}
	unlock, err := r.contended.lock(ctx, req.key())
	if err != nil {
		return Result{}, err
	}
	defer req.admission.holdTurn(unlock)()
	for {
		if result, err := r.withCurrent(ctx, req, attempt); !lostRace(err) {
			return result, err
		}
	}
}

func lostRace(err error) bool {
	return errors.Is(err, sqlstore.ErrConflict) || errors.Is(err, sqlstore.ErrTaken)
}

func (r *Registry) withCurrent(ctx context.Context, req *Request, attempt func(*version) (Result, error)) (_ Result, err error) {
	if m := req.Resource.mounted; m != nil {
		if m.ConvertsByWebhook() && ctx.Value(noWebhookWaitKey{}) != nil {
			return Result{}, errCannotWait()
		}
		// Any step may call the conversion webhook, so a controller gives up its worker for the whole attempt.
		if yielder, ok := ctx.Value(placeKey{}).(Yielder); ok && m.ConvertsByWebhook() {
			yielder.Yield()
			defer func() { err = cmp.Or(err, yielder.Resume(ctx)) }()
		}
		defer r.survive(&err)
	}
	budget := r.budgetFor(req.Resource)
	record, err := r.store.Get(ctx, req.key())
	if size := min(int64(len(record.Body)), largeObjectBudget); size > smallObjectBytes {
		if !budget.TryAcquire(size) {
			record.Body = nil // not kept while waiting
			if err := budget.Acquire(ctx, size); err != nil {
				return Result{}, err
			}
			record, err = r.store.Get(ctx, req.key())
		}
		req.admission.holdLarge(size)
		defer releaseLarge(budget, req.admission, size)
	}
	if damaged := req.damageOf(err); damaged != nil {
		return attempt(&version{record: *damaged, stored: req.Resource.stored.standIn(damaged), damage: err})
	}
	if err != nil && !errors.Is(err, sqlstore.ErrNotFound) {
		return Result{}, err
	}
	obj, err := req.Resource.stored.Decode(&record)
	if err != nil {
		return Result{}, err
	}
	return attempt(&version{record: record, stored: obj})
}

// keyLocks is a lock for each key, which exists only while somebody wants it.
type keyLocks struct {
	mu    sync.Mutex
	locks map[sqlstore.Key]*keyLock
}

type keyLock struct {
	held   chan struct{}
	wanted int
}

func (k *keyLocks) lock(ctx context.Context, key sqlstore.Key) (unlock func(), err error) {
	k.mu.Lock()
	if k.locks == nil {
		k.locks = map[sqlstore.Key]*keyLock{}
	}
	l := k.locks[key]
	if l == nil {
		l = &keyLock{held: make(chan struct{}, 1)}
		k.locks[key] = l
	}
	l.wanted++
	k.mu.Unlock()

	leave := func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if l.wanted--; l.wanted == 0 {
			delete(k.locks, key)
		}
	}
	select {
	case l.held <- struct{}{}:
		return func() { <-l.held; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}
