package listwatch

import (
	"cmp"
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/transport"
)

func byKey(items []Item) map[types.NamespacedName]Item {
	index := make(map[types.NamespacedName]Item, len(items))
	for _, item := range items {
		index[item.Key()] = item
	}
	return index
}

// listAtStartVersion records the objects at the version that the watch starts from. After a 410 they can no longer be listed.
func (w *watcher) listAtStartVersion(ctx context.Context) error {
	past, err := w.List(ctx, w.version)
	isRefused := transport.Code(err) != 0 && transport.IsPermanent(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
	if err != nil && !isRefused {
		return err
	}
	// A caller who may not list may still watch, so a refusal is left for the watch to repeat.
	w.known, w.isPartial = byKey(past.Items), isRefused
	return nil
}

// relist reports how the collection differs from what is known. The version moves only at the end,
// since a watch resumed from the new one would miss the rest.
func (w *watcher) relist(ctx context.Context) error {
	now, err := w.List(ctx, "")
	if err != nil {
		return err
	}
	hasOtherColumns := w.changesColumns(now)
	w.advance(Listing{Columns: now.Columns})
	if w.known == nil {
		w.known = byKey(nil)
	}
	if w.isPartial {
		w.emit(ctx, Event{Type: Reset})
	}
	present := byKey(now.Items)
	for _, old := range slices.SortedFunc(maps.Values(w.known), func(a, b Item) int { return a.Compare(b.Meta) }) {
		if item, ok := present[old.Key()]; !ok || item.UID != old.UID {
			w.emitChange(ctx, watch.Deleted, old)
		}
	}
	for _, item := range now.Items {
		if old, ok := w.known[item.Key()]; !ok {
			w.emitChange(ctx, watch.Added, item)
		} else if w.isPartial || old.ResourceVersion != item.ResourceVersion {
			w.emitChange(ctx, watch.Modified, item)
		} else if hasOtherColumns {
			w.emitChange(ctx, Redrawn, item)
		}
	}
	w.advance(now)
	w.mustList, w.isPartial = false, false
	w.emit(ctx, Event{Type: watch.Bookmark})
	return nil
}

func (w *watcher) changesColumns(next Listing) bool {
	return w.columns != nil && next.Columns != nil && !slices.Equal(w.columns, next.Columns)
}

// redraw fetches the known rows in the present columns. It lists at the watch's own version, so that no change is skipped.
func (w *watcher) redraw(ctx context.Context) error {
	same, err := w.List(ctx, w.version)
	w.advance(same)
	for _, item := range same.Items {
		w.emitChange(ctx, Redrawn, item)
	}
	return err
}

// Compare orders objects by namespace and name.
func (m Meta) Compare(other Meta) int {
	return cmp.Or(cmp.Compare(m.Namespace, other.Namespace), cmp.Compare(m.Name, other.Name))
}
