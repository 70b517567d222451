package reconcile

import (
	"context"
	"sync"
)

// maxWaiting bounds the reconciles of one controller that wait for webhooks, since each holds objects in memory.
// While that many wait, a new one may not: its write fails at once, and its key is parked until there is room.
const maxWaiting = 64

// workerPool counts the reconciles that are under way.
type workerPool struct {
	size int

	mu               sync.Mutex
	freed            sync.Cond
	running, waiting int
}

func newWorkerPool(size int) *workerPool {
	p := &workerPool{size: size}
	p.freed.L = &p.mu
	return p
}

func (p *workerPool) waitForRoom() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.running >= p.size {
		p.freed.Wait()
	}
}

func (p *workerPool) hasRoomToWait() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting < maxWaiting
}

func (p *workerPool) start() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running++
	return &worker{pool: p, mayWait: p.waiting < maxWaiting}
}

// worker is one reconcile's share of the pool. It is the resources.Yielder of that reconcile's writes.
type worker struct {
	pool    *workerPool
	mayWait bool
	// waits counts the writes that are waiting for a webhook. The pool's lock guards it.
	waits int
}

// Yield lets another reconcile start while this one waits for a webhook.
func (w *worker) Yield() {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	w.waits++
	if w.waits == 1 {
		p.running, p.waiting = p.running-1, p.waiting+1
		p.freed.Signal()
	}
}

// Resume does not wait for room, because the write may hold what the running reconciles need.
func (w *worker) Resume(context.Context) error {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	w.waits--
	if w.waits == 0 {
		p.running, p.waiting = p.running+1, p.waiting-1
	}
	return nil
}

func (w *worker) finish() {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.waits > 0 { // a panic came between Yield and Resume
		p.waiting--
		return
	}
	p.running--
	p.freed.Signal()
}
