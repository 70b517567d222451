// Package dispatch runs the sending for many watchers on a few goroutines.
package dispatch

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// turnsPerWorker is how long the queue must be for another core to be worth waking.
	turnsPerWorker = 512
	// stuckAfter is the most that a task which blocks delays the others.
	stuckAfter = 2 * time.Millisecond
)

// Dispatcher runs many short tasks on few goroutines. A goroutine for each watcher would cost
// a stack each, and a wake-up for each event. A task may block: when the queue
// stops moving, more goroutines are started. The zero Dispatcher is ready, and runs nothing when idle.
type Dispatcher struct {
	mu      sync.Mutex
	queue   []*Task
	next    int // the index in queue of the next task
	workers int
	// Workers of an older era were given up as blocked. They are not counted, and leave after their task.
	era           int
	turns, atLook int64
	watchdog      *time.Timer
	isWatched     bool
}

// Task is work that is run whenever it is scheduled, by one goroutine at a time.
type Task struct {
	dispatcher *Dispatcher
	run        func()
	wanted     atomic.Int32 // calls to Schedule that no run has yet answered
}

// NewTask returns a task that has not been scheduled.
func (d *Dispatcher) NewTask(run func()) *Task { return &Task{dispatcher: d, run: run} }

// Schedule makes sure that a run starts after this call. It never blocks for long.
func (t *Task) Schedule() {
	if t.wanted.Add(1) == 1 {
		t.dispatcher.enqueue(t)
	}
}

func (d *Dispatcher) enqueue(t *Task) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue = append(d.queue, t)
	waiting := len(d.queue) - d.next
	isNext := d.workers == 0 && waiting == 1
	// One core is left for the requests that cause the work.
	if d.workers == 0 || waiting > d.workers*turnsPerWorker && waiting%turnsPerWorker == 1 && d.workers < runtime.GOMAXPROCS(0)-1 {
		d.startWorkers(1)
	}
	if !d.isWatched && !isNext {
		d.isWatched, d.atLook = true, d.turns
		if d.watchdog == nil {
			d.watchdog = time.AfterFunc(stuckAfter, d.look)
		} else {
			d.watchdog.Reset(stuckAfter)
		}
	}
}

func (d *Dispatcher) startWorkers(count int) {
	for range count {
		d.workers++
		go d.work(d.era)
	}
}

// look doubles the workers if they have each taken no more than one task since the last look,
// so that even thousands of tasks which all block are passed in a few steps.
func (d *Dispatcher) look() {
	d.mu.Lock()
	defer d.mu.Unlock()
	waiting := len(d.queue) - d.next
	if d.isWatched = waiting > 0; !d.isWatched {
		return
	}
	if blocked := d.workers; d.turns-d.atLook <= int64(blocked) {
		d.era, d.workers = d.era+1, 0
		d.startWorkers(min(max(2*blocked, 1), waiting))
	}
	d.atLook = d.turns
	d.watchdog.Reset(stuckAfter)
}

func (d *Dispatcher) work(era int) {
	for t := d.take(era); t != nil; t = d.take(era) {
		answered := t.wanted.Load()
		t.run()
		if t.wanted.Add(-answered) > 0 {
			d.enqueue(t)
		}
	}
}

func (d *Dispatcher) take(era int) *Task {
	d.mu.Lock()
	defer d.mu.Unlock()
	if era != d.era {
		return nil
	}
	if d.next == len(d.queue) {
		d.workers--
		return nil
	}
	t := d.queue[d.next]
	d.queue[d.next] = nil
	d.next, d.turns = d.next+1, d.turns+1
	if 2*d.next >= len(d.queue) {
		kept := copy(d.queue, d.queue[d.next:])
		clear(d.queue[kept:])
		d.queue, d.next = d.queue[:kept], 0
	}
	if len(d.queue) == 0 && d.isWatched && d.watchdog.Stop() {
		d.isWatched = false
	}
	return t
}
