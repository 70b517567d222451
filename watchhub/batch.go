package watchhub

import (
	"context"

	"github.com/coracle/coracle/sqlstore"
)

const (
	// A batch is what a stalled watcher can keep alive.
	maxBatchBytes = 128 << 10
	minBatchBytes = 2 << 10
	// offRingBytes is shared out among the watchers that read pages of their own.
	offRingBytes = 2 << 20
)

func (w *Watcher) releaseBatch() {
	clear(w.batch)
	w.batch = w.batch[:0]
	if w.isOffRing {
		w.isOffRing = false
		w.hub.offRing.Add(-1)
	}
}

// leaveRing returns how many bytes the watcher may read for itself.
func (w *Watcher) leaveRing() int {
	w.isOffRing = true
	return min(w.batchBytes, max(minBatchBytes, offRingBytes/int(w.hub.offRing.Add(1))))
}

func (w *Watcher) fillBatch(ctx context.Context) (caughtUp bool, err error) {
	if w.initial != nil {
		return false, w.fillFromInitial(ctx)
	}
	w.hub.mu.Lock()
	cursor, floor := w.cursor, w.feed.floor
	if w.behind && cursor < floor {
		w.hub.mu.Unlock()
		return false, w.fillFromLog(ctx, cursor, floor)
	}
	defer w.hub.mu.Unlock()
	if w.behind {
		w.fillFromRing()
	}
	return !w.behind, nil
}

func (w *Watcher) fillFromRing() {
	size := 0
	for _, e := range w.feed.after(w.cursor) {
		if size >= w.batchBytes {
			return
		}
		w.cursor = e.revision()
		if event := e.eventFor(&w.selection); event != nil {
			w.batch, size = append(w.batch, event), size+e.cost
		}
	}
	w.behind = false
}

func (w *Watcher) fillFromLog(ctx context.Context, after, through int64) error {
	changes, through, err := w.hub.store.Changes(ctx, sqlstore.ChangeQuery{
		After: after, Through: through, Resources: []string{w.selection.Resource}, Within: &w.selection, MaxBytes: w.leaveRing(),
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
