package watchhub

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/sqlstore"
)

// ErrBusy refuses a watch with initial events while too many others are still being sent theirs.
var ErrBusy = errors.New("too many watches are being sent their initial events")

const (
	// maxPagedLists bounds the large initial lists that are being read, which take eight bytes for each object.
	maxPagedLists = 2
)

// initialEvents has the revisions of the objects that a watcher has yet to be sent. They go in order of
// revision, so that a client which resumes from one of them misses no object.
type initialEvents struct {
	listedAt int64
	sent     int64  // the revision of the last one sent
	deltas   []byte // the distance to each of the rest from the one before, as varints
	cost     int64
}

// listInitial fails with ErrBusy if the result is large, and does not fit into the budget.
func (h *Hub) listInitial(ctx context.Context, selection sqlstore.Selection) (*initialEvents, error) {
	var revisions []int64
	hasSlot := false
	defer func() {
		if hasSlot {
			<-h.pagedListSlots
		}
	}()
	query := sqlstore.ListQuery{Selection: selection, MaxBytes: maxBatchBytes, OmitBodies: true}
	listedAt, err := h.store.EachPage(ctx, query, func(page *sqlstore.Page) error {
		for i := range page.Records {
			revisions = append(revisions, page.Records[i].Revision)
		}
		if hasSlot || page.Next == "" {
			return nil
		}
		select {
		case h.pagedListSlots <- struct{}{}:
			hasSlot = true
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err != nil {
		return nil, err
	}

	slices.Sort(revisions)
	initial := &initialEvents{listedAt: listedAt}
	var previous int64
	for _, revision := range revisions {
		initial.deltas = binary.AppendUvarint(initial.deltas, uint64(revision-previous))
		previous = revision
	}
	initial.cost = int64(cap(initial.deltas))
	if left := h.initialBytes.Add(-initial.cost); left < 0 && initial.cost > minBatchBytes {
		h.initialBytes.Add(initial.cost)
		return nil, ErrBusy
	}
	return initial, nil
}

// advanced returns a copy that has moved on by one event.
func (e initialEvents) advanced() initialEvents {
	delta, length := binary.Uvarint(e.deltas)
	e.sent += int64(delta)
	e.deltas = e.deltas[length:]
	return e
}

func (w *Watcher) dropInitial() {
	if w.initial != nil {
		w.hub.initialBytes.Add(w.initial.cost)
		w.initial = nil
	}
}

func (w *Watcher) fillFromInitial(ctx context.Context) error {
	const maxPerBatch = 128
	if len(w.initial.deltas) == 0 {
		w.dropInitial()
		if w.bookmarkInterval > 0 {
			end := w.Bookmark()
			end.EndsInitialEvents = true
			w.batch = append(w.batch, end)
		}
		return nil
	}
	var wanted []int64
	for ahead := *w.initial; len(ahead.deltas) > 0 && len(wanted) < maxPerBatch; {
		ahead = ahead.advanced()
		wanted = append(wanted, ahead.sent)
	}
	records, err := w.hub.store.Versions(ctx, w.initial.listedAt, wanted, w.beginDirectRead())
	if err != nil {
		return err
	}
	for i, record := range records {
		if record.Revision != wanted[i] {
			break
		}
		*w.initial = w.initial.advanced()
		if record.Body != nil { // a damaged object is left out, as it is from a list
			w.batch = append(w.batch, &Event{Type: watch.Added, Record: record})
		}
	}
	if w.initial.sent < wanted[0] {
		return errors.New("a listed revision is missing from the log")
	}
	return nil
}
