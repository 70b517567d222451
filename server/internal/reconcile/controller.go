package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// Options describe a controller.
type Options[K comparable] struct {
	// Name appears in logs and metrics. No two controllers may share one.
	Name      string
	Reconcile Func[K]
	Sources   []Source[K]
	// Workers bounds the reconciles that run at once. The default is 8.
	Workers int
	// InitialBackoff and MaxBackoff bound the delay before a retry. The defaults are 10 ms and a minute.
	InitialBackoff, MaxBackoff time.Duration
	// OutagePause, if set, replaces the backoff while the store fails as a whole, as on a full disk. The reconcile keeps its
	// worker for this time, and its key is then due again. So the store gets few tries, however many keys there are.
	OutagePause time.Duration
	// OnEveryServer is for a controller that works on its own server's state. Any other runs only on the leader.
	OnEveryServer bool
	// Election, if set, gives the controller a leader of its own, chosen among the servers that run it.
	// It is for a controller that only some servers have. Servers of different releases must agree on the name.
	Election string
	// LogFailure, if set, is called for each failed reconcile in place of the runtime's logging.
	// failures counts those of the key in a row, from one.
	LogFailure func(err error, key K, failures int)
}

// Controller reconciles the keys that its sources add. Its methods are safe for concurrent use.
type Controller[K comparable] struct {
	runtime *Runtime
	options Options[K]
	metrics metrics
	// queue is replaced when a term as leader ends, since the sources add every key again in the next one.
	queue atomic.Pointer[queue[K]]
}

// New returns a controller, which reads nothing until it runs.
func New[K comparable](rt *Runtime, options Options[K]) *Controller[K] {
	options.Workers = cmp.Or(options.Workers, 8)
	options.InitialBackoff = cmp.Or(options.InitialBackoff, 10*time.Millisecond)
	options.MaxBackoff = cmp.Or(options.MaxBackoff, time.Minute)
	c := &Controller[K]{runtime: rt, options: options}
	c.queue.Store(newQueue[K](options.Workers))
	c.metrics = newMetrics(rt.Metrics, options.Name, func() int { return c.queue.Load().keys.Len() })
	return c
}

// Add makes a key due, and never blocks. A key that is due already is not added twice.
func (c *Controller[K]) Add(key K) { c.queue.Load().keys.Add(key) }

// AddWait is Add for a source that can find more keys than memory holds. It waits while the queue is long.
func (c *Controller[K]) AddWait(ctx context.Context, key K) error {
	return c.queue.Load().addWait(ctx, key)
}

// Run reconciles until ctx ends. Unless the controller is for every server, it does so only while this one leads.
func (c *Controller[K]) Run(ctx context.Context) error {
	if c.options.OnEveryServer {
		return c.runTerm(ctx)
	}
	return c.runtime.Store.LeadIn(ctx, c.options.Election, c.runTerm)
}

func (c *Controller[K]) runTerm(ctx context.Context) error {
	q := c.queue.Load()
	defer c.queue.Store(newQueue[K](c.options.Workers))
	defer q.stopTimers()
	context.AfterFunc(ctx, q.shutDown)

	// Every subscription comes before the first reconcile, so that no change falls between a read and its watch.
	for _, source := range c.options.Sources {
		if source.Subscribe != nil {
			defer source.Subscribe(c)()
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	for _, source := range c.options.Sources {
		if source.Run != nil {
			running.Go(func() { c.runSource(ctx, source) })
		}
	}
	for {
		key, w := q.next()
		if w == nil {
			return nil
		}
		running.Go(func() { c.process(ctx, q, key, w) })
	}
}

// process reconciles one key, and decides when it is due again.
func (c *Controller[K]) process(ctx context.Context, q *queue[K], key K, w *worker) {
	ctx = resources.WithYielder(ctx, w)
	if !w.mayWait {
		ctx = context.WithValue(resources.WithoutWebhookWait(ctx), mayNotWaitKey{}, true)
	}
	began := time.Now()
	var result Result
	err := c.recoverPanic(func() (err error) {
		result, err = c.options.Reconcile(ctx, key)
		return err
	})
	c.metrics.observe(time.Since(began), err)

	switch {
	case ctx.Err() != nil:
	case err == nil || isNamespaceTerminating(err):
		q.forgetFailures(key)
	case IsPostponed(ctx, err):
		q.park(key, w)
		return
	case c.options.OutagePause > 0 && isOutage(err):
		sleep(ctx, c.options.OutagePause)
		q.keys.Add(key)
	default:
		failures, isNewError := q.recordFailure(key, err)
		if c.options.LogFailure != nil {
			c.options.LogFailure(err, key, failures)
		} else if isNewError {
			c.logError(err, "key", key)
		}
		backoff := c.backoff(failures)
		result.After = min(cmp.Or(result.After, backoff), backoff)
	}
	q.done(key, w, result)
}

// backoff returns the delay after some failures in a row.
func (c *Controller[K]) backoff(failures int) time.Duration {
	delay := c.options.InitialBackoff
	for ; failures > 1 && delay < c.options.MaxBackoff; failures-- {
		delay *= 2
	}
	return min(delay, c.options.MaxBackoff)
}

// runSource starts a source again after each error. One that ran for longer than the longest backoff had recovered.
func (c *Controller[K]) runSource(ctx context.Context, source Source[K]) {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := c.recoverPanic(func() error { return source.Run(ctx, c) })
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, sqlstore.ErrCompacted) || time.Since(began) > c.options.MaxBackoff {
			failures = 1
		}
		c.logError(err)
		sleep(ctx, c.backoff(failures))
		if ctx.Err() != nil {
			return
		}
	}
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

func (c *Controller[K]) recoverPanic(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.runtime.Logger.Error("panic", "controller", c.options.Name, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}

func (c *Controller[K]) logError(err error, attributes ...any) {
	logger := c.runtime.Logger.With("controller", c.options.Name).With(attributes...)
	switch {
	case IsRace(err), sqlstore.IsTransient(err), errors.Is(err, sqlstore.ErrCompacted):
	case IsRefusal(err):
		logger.Warn("a controller's write was refused; it will be tried again", "error", err)
	default:
		logger.Error("a controller failed; it will be tried again", "error", err)
	}
}
