package watchhub

import "github.com/coracle/coracle/sqlstore"

// Notify has changed called for each change from now on that concerns a selection, until stop is called.
// It is for a caller that reads the present state afresh, and so needs no events. The calls come
// on any goroutine and under a lock, so changed must only take note. Some may be for no change.
func (h *Hub) Notify(selection sqlstore.Selection, changed func()) (stop func()) {
	h = h.holding(selection.Resource)
	w := &Watcher{hub: h, selection: selection, ready: changed, takesNoEvents: true}
	h.add(w)
	return w.Close
}
