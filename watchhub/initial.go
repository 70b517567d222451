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
	// defaultInitialBytes bounds the plans of all watchers, which take a byte or two for each object.
	defaultInitialBytes = 16 << 20
	// maxLongListings bounds the plans being made, which take eight.
	maxLongListings = 2
)

// initialEvents is the plan of a watcher's initial events. They go in order of
// revision, so that a client which resumes from one of them misses no object.
type initialEvents struct {
	listedAt int64
	sent     int64  // the revision of the last one sent
	steps    []byte // the distance to each of the rest from the one before, as varints
	cost     int64
}

func (h *Hub) listInitial(ctx context.Context, selection sqlstore.Selection) (*initialEvents, error) {
	query := sqlstore.ListQuery{Selection: selection, MaxBytes: maxBatchBytes, OmitBodies: true}
	var revisions []int64
	for isLong := false; ; {
		if !isLong && query.From != "" {
			isLong = true
			select {
			case h.longListings <- struct{}{}:
				defer func() { <-h.longListings }()
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		page, err := h.store.List(ctx, query)
		if err != nil {
			return nil, err
		}
		for i := range page.Records {
			revisions = append(revisions, page.Records[i].Revision)
		}
		if query.Revision, query.From = page.Revision, page.Next; page.Next == "" {
			break
		}
	}
	slices.Sort(revisions)
	plan, previous := &initialEvents{listedAt: query.Revision}, int64(0)
	for _, revision := range revisions {
		plan.steps, previous = binary.AppendUvarint(plan.steps, uint64(revision-previous)), revision
	}
	plan.cost = int64(cap(plan.steps))
	if h.initialBytes.Add(-plan.cost) < 0 && plan.cost > minBatchBytes {
		h.initialBytes.Add(plan.cost)
		return nil, ErrBusy
	}
	return plan, nil
}

// next returns the plan after its next event, whose revision is then sent.
func (p initialEvents) next() initialEvents {
	distance, length := binary.Uvarint(p.steps)
	p.sent, p.steps = p.sent+int64(distance), p.steps[length:]
	return p
}

func (w *Watcher) dropInitial() {
	if w.initial != nil {
		w.hub.initialBytes.Add(w.initial.cost)
		w.initial = nil
	}
}

func (w *Watcher) fillFromInitial(ctx context.Context) error {
	const mostPerBatch = 128
	if len(w.initial.steps) == 0 {
		if w.dropInitial(); w.bookmarkInterval > 0 {
			end := w.Bookmark()
			end.EndsInitialEvents = true
			w.batch = append(w.batch, end)
		}
		return nil
	}
	var wanted []int64
	for ahead := *w.initial; len(ahead.steps) > 0 && len(wanted) < mostPerBatch; wanted = append(wanted, ahead.sent) {
		ahead = ahead.next()
	}
	records, err := w.hub.store.Versions(ctx, w.initial.listedAt, wanted, w.leaveRing())
	if err != nil {
		return err
	}
	for i, record := range records {
		if record.Revision != wanted[i] {
			break
		}
		*w.initial = w.initial.next()
		if record.Body != nil { // a damaged object is left out, as it is from a list
			w.batch = append(w.batch, &Event{Type: watch.Added, Record: record})
		}
	}
	if w.initial.sent < wanted[0] {
		return errors.New("a listed revision is missing from the log")
	}
	return nil
}
