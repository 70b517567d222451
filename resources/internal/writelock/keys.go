package writelock

import (
	"context"
	"sync"

	"github.com/coracle/coracle/sqlstore"
)

// KeyLocks has a lock for each key, which exists only while some write holds it or waits for it. The zero value is ready for use.
type KeyLocks struct {
	mu    sync.Mutex
	locks map[sqlstore.Key]*keyLock
}

type keyLock struct {
	held  chan struct{}
	users int
}

func (k *KeyLocks) lock(ctx context.Context, key sqlstore.Key) (unlock func(), err error) {
	l := k.addUser(key)
	select {
	case l.held <- struct{}{}:
		return func() {
			<-l.held
			k.removeUser(key, l)
		}, nil
	case <-ctx.Done():
		k.removeUser(key, l)
		return nil, ctx.Err()
	}
}

func (k *KeyLocks) addUser(key sqlstore.Key) *keyLock {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.locks == nil {
		k.locks = map[sqlstore.Key]*keyLock{}
	}
	if k.locks[key] == nil {
		k.locks[key] = &keyLock{held: make(chan struct{}, 1)}
	}
	k.locks[key].users++
	return k.locks[key]
}

func (k *KeyLocks) removeUser(key sqlstore.Key, l *keyLock) {
	k.mu.Lock()
	defer k.mu.Unlock()
	l.users--
	if l.users == 0 {
		delete(k.locks, key)
	}
}
