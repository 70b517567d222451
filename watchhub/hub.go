// Package watchhub polls the revision log and fans its changes out to watchers.
//
// One poller reads the log past the last revision that it saw. A commit wakes it, and a five-inMemory timer is the fallback.
// It keeps the changes to each watched resource in a ring. The rings share one memory limit, and a change wakes only the watchers
// that it concerns, which are indexed by resource, namespace and name. An event is encoded once for each format (Encoded).
//
// A watcher is a cursor. It reads its resource's ring, or the log itself once it has fallen behind the ring, and fails with
// sqlstore.ErrCompacted once it is behind the watermark. The poller never waits for a watcher, so a slow one costs
// the others nothing, and it gets every event or an error, never a gap.
//
// Open a watch with Hub.Watch. Then either call Next in a goroutine, or call Step whenever OnReady says so,
// which lets a few goroutines serve many watchers.
//
// A Hub is safe for concurrent use. A Watcher is used by one goroutine at a time.
package watchhub

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore"
)

const (
	pollPageBytes = 256 << 10
	// fallbackInterval bounds the delay if a wake-up is missed or a poll fails.
	fallbackInterval = 5 * time.Second
	// outageRetryInterval is the time between tries to read while the database is down.
	outageRetryInterval = 500 * time.Millisecond
)

// Options are a Hub's logger and its limits on memory. All are required.
type Options struct {
	Logger *slog.Logger
	// RingBytes bounds the recent changes that are kept for all watched resources together.
	RingBytes int
	// DirectReadBytes is divided among the watchers that read from the store themselves, instead of from a ring.
	DirectReadBytes int
	// InitialEventsBytes bounds what watchers hold until their initial events are sent, which is a byte or two for each object.
	InitialEventsBytes int
}

// Hub serves watches on one store.
type Hub struct {
	store           *sqlstore.Store
	memory          *Hub // for the resources that the store keeps in memory, if there are any
	logger          *slog.Logger
	ringBytes       int
	directReadBytes int
	// directReaders counts the watchers that hold a page which they have read from the store themselves.
	directReaders atomic.Int64
	// initialBytes is what is left of the budget for initialEvents.
	initialBytes atomic.Int64
	// pagedListSlots is a semaphore for the initial lists that take more than one page.
	pagedListSlots chan struct{}

	mu     sync.Mutex
	feeds  map[string]*feed // only the resources that are being watched
	polled int64            // the poller has handled every change up to here
}

// New returns a hub, whose watchers follow the log while Run runs.
// If the store keeps some resources in memory alone, those get half of each limit.
func New(store *sqlstore.Store, options Options) *Hub {
	destinations := store.Destinations()
	options.RingBytes /= len(destinations)
	options.DirectReadBytes /= len(destinations)
	options.InitialEventsBytes /= len(destinations)
	h := newHub(store, options)
	if len(destinations) > 1 {
		h.memory = newHub(destinations[1], options)
	}
	return h
}

func newHub(store *sqlstore.Store, options Options) *Hub {
	head, _ := store.Head()
	h := &Hub{
		store: store, logger: options.Logger, ringBytes: options.RingBytes, directReadBytes: options.DirectReadBytes,
		pagedListSlots: make(chan struct{}, maxPagedLists), feeds: map[string]*feed{}, polled: head,
	}
	h.initialBytes.Store(int64(options.InitialEventsBytes))
	return h
}

// hubFor returns the hub that follows a resource's log.
func (h *Hub) hubFor(resource string) *Hub {
	if h.store.For(resource) != h.store {
		return h.memory
	}
	return h
}

// Run polls the log until ctx ends. A commit wakes it at once.
func (h *Hub) Run(ctx context.Context) error {
	var inMemory sync.WaitGroup
	defer inMemory.Wait()
	if h.memory != nil {
		inMemory.Go(func() { h.memory.runPoller(ctx) })
	}
	h.runPoller(ctx)
	return nil
}

func (h *Hub) runPoller(ctx context.Context) {
	fallback := time.NewTicker(fallbackInterval)
	defer fallback.Stop()
	for ctx.Err() == nil {
		wake, err := h.poll(ctx)
		if err == nil && wake == nil {
			continue
		}
		h.logError(ctx, err)
		var retry <-chan time.Time
		if errors.Is(err, sqlstore.ErrUnavailable) {
			retry = time.After(outageRetryInterval)
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-retry:
		case <-fallback.C:
			_, _, err = h.store.Bounds(ctx)
			h.logError(ctx, err)
		}
	}
}

func (h *Hub) logError(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !sqlstore.IsTransient(err) {
		h.logger.Error("polling the log failed; it will be tried again", "error", err)
	}
}

// poll handles one page of the log. It returns what to wait for, or nil if there is more to read now.
func (h *Hub) poll(ctx context.Context) (wake <-chan struct{}, err error) {
	// The head is read under the lock, so a feed that this poll does not know of starts at or after it.
	h.mu.Lock()
	head, wake := h.store.Head()
	query := sqlstore.ChangeQuery{After: h.polled, Through: head, Resources: slices.Collect(maps.Keys(h.feeds)), MaxBytes: pollPageBytes}
	h.mu.Unlock()
	if query.After >= head {
		return wake, nil
	}

	changes, through, err := h.store.Changes(ctx, query)
	switch {
	case errors.Is(err, sqlstore.ErrCompacted):
		h.skipTo(head)
		return wake, nil
	case err != nil:
		return wake, err
	}
	h.publish(changes, through)
	if through < head {
		return nil, nil
	}
	return wake, nil
}

func (h *Hub) publish(changes []sqlstore.Change, through int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range changes {
		if f := h.feeds[changes[i].New.Resource]; f != nil && changes[i].New.Revision > f.startsAfter {
			f.append(newEntry(&changes[i]))
		}
	}
	h.polled = through
	h.evict()
}

// evict takes from the largest ring, so that a busy resource does not push out a quiet one.
func (h *Hub) evict() {
	for {
		var largest *feed
		total := 0
		for _, f := range h.feeds {
			total += f.bytes
			if largest == nil || f.bytes > largest.bytes {
				largest = f
			}
		}
		// A lone entry stays whatever its size, or every watcher would read its own copy.
		if total <= h.ringBytes || len(largest.ring) == 1 && total-largest.bytes <= h.ringBytes {
			return
		}
		largest.dropOldest()
	}
}

// skipTo is for when compaction has overtaken the poller. Every watcher is sent to the log, which tells it what it lost.
func (h *Hub) skipTo(head int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.feeds {
		for _, watchers := range f.watchers {
			for w := range watchers {
				w.markBehind(max(h.polled, f.startsAfter))
			}
		}
		f.ring, f.bytes = nil, 0
		f.startsAfter = max(head, f.startsAfter)
	}
	h.polled = head
}
