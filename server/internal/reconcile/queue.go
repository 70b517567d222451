package reconcile

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// longQueue is the length at which addWait waits.
const longQueue = 1024

// queue has the keys that are due in one term of a controller, and their timers.
// It does not use workqueue's delaying queue, which wakes every ten seconds even when it is empty.
type queue[K comparable] struct {
	keys *workqueue.Typed[K]
	pool *workerPool

	mu       sync.Mutex
	shrunk   sync.Cond // signalled when a key is taken
	timers   map[K]*time.Timer
	failures map[K]failure
	// parked has the keys that need a webhook and found too many reconciles waiting for one, oldest first.
	parked *workqueue.Typed[K]
}

// failure is a key's run of failed reconciles.
type failure struct {
	count     int
	lastError string
}

func newQueue[K comparable](workers int) *queue[K] {
	q := &queue[K]{
		keys: workqueue.NewTyped[K](), pool: newWorkerPool(workers),
		timers: map[K]*time.Timer{}, failures: map[K]failure{}, parked: workqueue.NewTyped[K](),
	}
	q.shrunk.L = &q.mu
	return q
}

func (q *queue[K]) addWait(ctx context.Context, key K) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.keys.Len() >= longQueue && ctx.Err() == nil {
		stop := context.AfterFunc(ctx, q.wakeAdders)
		q.shrunk.Wait()
		stop()
	}
	q.keys.Add(key)
	return ctx.Err()
}

func (q *queue[K]) wakeAdders() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shrunk.Broadcast()
}

// next waits for a free worker and a key. The worker is nil after shutDown.
func (q *queue[K]) next() (K, *worker) {
	q.pool.waitForRoom()
	key, _ := q.keys.Get()
	if q.keys.ShuttingDown() {
		return key, nil
	}
	q.wakeAdders()
	return key, q.pool.start()
}

// done ends a reconcile, and lets one parked key try again in its place.
func (q *queue[K]) done(key K, w *worker, result Result) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if timer := q.timers[key]; timer != nil {
		timer.Stop()
		delete(q.timers, key)
	}
	if result.After > 0 {
		q.timers[key] = time.AfterFunc(result.After, func() { q.keys.Add(key) })
	}
	if result.NotBefore > 0 {
		time.AfterFunc(result.NotBefore, func() { q.keys.Done(key) })
	} else {
		q.keys.Done(key)
	}
	w.finish()
	q.unparkOne()
}

// park ends a reconcile that needs a webhook and was not allowed to wait for it.
func (q *queue[K]) park(key K, w *worker) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.parked.Add(key)
	q.keys.Done(key)
	w.finish()
	q.unparkOne()
}

func (q *queue[K]) unparkOne() {
	if q.parked.Len() > 0 && q.pool.hasRoomToWait() {
		key, _ := q.parked.Get()
		q.parked.Done(key)
		q.keys.Add(key)
	}
}

// recordFailure returns the number of failures in a row, and whether this error differs from the last.
func (q *queue[K]) recordFailure(key K, err error) (count int, isNewError bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	last := q.failures[key]
	q.failures[key] = failure{last.count + 1, err.Error()}
	return last.count + 1, last.lastError != err.Error()
}

func (q *queue[K]) forgetFailures(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.failures, key)
}

func (q *queue[K]) shutDown() { q.keys.ShutDown() }

func (q *queue[K]) stopTimers() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, timer := range q.timers {
		timer.Stop()
	}
}
