package resources

import (
	"context"
	"errors"
	"sync"

	"github.com/coracle/coracle/sqlstore"
)

// retry runs a read-change-write attempt until no other write gets between its read and its commit.
// Those that have lost once take turns, or n writers of one object would make n² attempts.
func (r *Registry) retry(ctx context.Context, key sqlstore.Key, attempt func() (Result, error)) (Result, error) {
	result, err := attempt()
	if !errors.Is(err, sqlstore.ErrConflict) {
		return result, err
	}
	unlock, err := r.contended.lock(ctx, key)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	for {
		if result, err := attempt(); !errors.Is(err, sqlstore.ErrConflict) {
			return result, err
		}
	}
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
