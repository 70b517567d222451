package watchhub

import (
	"context"

	"github.com/coracle/coracle/sqlstore"
)

const (
	// maxBatchBytes bounds the memory that a stalled watcher holds on to.
	maxBatchBytes = 128 << 10
	minBatchBytes = 2 << 10
)

func (w *Watcher) releaseBatch() {
	clear(w.batch)
	w.batch = w.batch[:0]
	if w.isReadingDirectly {
		w.isReadingDirectly = false
		w.hub.directReaders.Add(-1)
	}
}

// beginDirectRead returns how many bytes the watcher may read from the store. releaseBatch ends the read.
func (w *Watcher) beginDirectRead() int {
	w.isReadingDirectly = true
	return min(w.batchBytes, max(minBatchBytes, w.hub.directReadBytes/int(w.hub.directReaders.Add(1))))
}

// fillBatch takes the next events from the initial list, from the log, or from the ring, whichever has them.
func (w *Watcher) fillBatch(ctx context.Context) (caughtUp bool, err error) {
	if w.initial != nil {
		return false, w.fillFromInitial(ctx)
	}
	w.hub.mu.Lock()
	cursor, ringStart := w.cursor, w.feed.startsAfter
	if w.isBehind && cursor < ringStart {
		w.hub.mu.Unlock()
		return false, w.fillFromLog(ctx, cursor, ringStart)
	}
	defer w.hub.mu.Unlock()
	if w.isBehind {
		w.fillFromRing()
	}
	return !w.isBehind, nil
}

func (w *Watcher) fillFromRing() {
	size := 0
	for _, e := range w.feed.after(w.cursor) {
		if size >= w.batchBytes {
			return
		}
		w.cursor = e.revision()
		if event := e.eventFor(&w.selection); event != nil {
			w.batch = append(w.batch, event)
			size += e.cost
		}
	}
	w.isBehind = false
}

func (w *Watcher) fillFromLog(ctx context.Context, after, through int64) error {
	changes, through, err := w.hub.store.Changes(ctx, sqlstore.ChangeQuery{
		After: after, Through: through, Resources: []string{w.selection.Resource}, Within: &w.selection, MaxBytes: w.beginDirectRead(),
	})
	if err != nil {
		return err
	}
	for i := range changes {
		if event := newEntry(&changes[i]).eventFor(&w.selection); event != nil {
			w.batch = append(w.batch, event)
		}
	}
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.cursor = through
	return nil
}
