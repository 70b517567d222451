// Package dispatch runs the sending for many watchers on a few goroutines. Make a Task for each watcher, and Schedule it
// whenever there is something to send. Its types are safe for concurrent use.
package dispatch

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tasksPerWorker is how long the queue must be for another core to be worth waking.
	tasksPerWorker = 512
	// stuckAfter is the longest that a task which blocks delays the others.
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
	// Workers of an older generation are taken to be blocked. They are not counted, and exit after their task.
	generation int
	// taken counts the tasks that workers have taken, and takenAtCheck is its value at the watchdog's last check.
	taken, takenAtCheck int64
	watchdog            *time.Timer
	isWatchdogSet       bool
}

// Task is work that is run whenever it is scheduled, by one goroutine at a time.
type Task struct {
	dispatcher *Dispatcher
	run        func()
	pending    atomic.Int32 // calls to Schedule that no run has yet followed
}

// NewTask returns a task that has not been scheduled.
func (d *Dispatcher) NewTask(run func()) *Task { return &Task{dispatcher: d, run: run} }

// Schedule makes sure that a run starts after this call. It never blocks for long.
func (t *Task) Schedule() {
	if pending := t.pending.Add(1); pending == 1 {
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
	if d.workers == 0 || waiting > d.workers*tasksPerWorker && waiting%tasksPerWorker == 1 && d.workers < runtime.GOMAXPROCS(0)-1 {
		d.startWorkers(1)
	}
	if !d.isWatchdogSet && !isNext {
		d.isWatchdogSet = true
		d.takenAtCheck = d.taken
		if d.watchdog == nil {
			d.watchdog = time.AfterFunc(stuckAfter, d.checkProgress)
		} else {
			d.watchdog.Reset(stuckAfter)
		}
	}
}

func (d *Dispatcher) startWorkers(count int) {
	for range count {
		d.workers++
		go d.work(d.generation)
	}
}

// checkProgress doubles the workers if they have each taken no more than one task since the last check,
// so that even thousands of tasks which all block are passed in a few steps.
func (d *Dispatcher) checkProgress() {
	d.mu.Lock()
	defer d.mu.Unlock()
	waiting := len(d.queue) - d.next
	d.isWatchdogSet = waiting > 0
	if !d.isWatchdogSet {
		return
	}
	if blocked := d.workers; d.taken-d.takenAtCheck <= int64(blocked) {
		d.generation++
		d.workers = 0
		d.startWorkers(min(max(2*blocked, 1), waiting))
	}
	d.takenAtCheck = d.taken
	d.watchdog.Reset(stuckAfter)
}

func (d *Dispatcher) work(generation int) {
	for t := d.take(generation); t != nil; t = d.take(generation) {
		handled := t.pending.Load()
		t.run()
		if pending := t.pending.Add(-handled); pending > 0 {
			d.enqueue(t)
		}
	}
}

func (d *Dispatcher) take(generation int) *Task {
	d.mu.Lock()
	defer d.mu.Unlock()
	if generation != d.generation {
		return nil
	}
	if d.next == len(d.queue) {
		d.workers--
		return nil
	}
	t := d.queue[d.next]
	d.queue[d.next] = nil
	d.next++
	d.taken++
	if 2*d.next >= len(d.queue) {
		kept := copy(d.queue, d.queue[d.next:])
		clear(d.queue[kept:])
		d.queue = d.queue[:kept]
		d.next = 0
	}
	if len(d.queue) == 0 && d.isWatchdogSet && d.watchdog.Stop() {
		d.isWatchdogSet = false
	}
	return t
}
