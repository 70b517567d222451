package watchhub

import (
	"cmp"
	"slices"

	"github.com/coracle/coracle/sqlstore"
)

// feed is the ring and the watchers of one resource. Hub.mu guards it.
type feed struct {
	ring        []*entry // every change after startsAfter that has been polled, in order
	startsAfter int64
	bytes       int
	watchers    map[scope]map[*Watcher]struct{}
}

// scope indexes watchers. An empty part stands for any.
type scope struct{ namespace, name string }

func scopeOf(s *sqlstore.Selection) scope {
	if s.AllNamespaces {
		return scope{name: s.Name}
	}
	return scope{namespace: s.Namespace, name: s.Name}
}

// append adds a change to the ring and wakes the waiting watchers that want it.
func (f *feed) append(e *entry) {
	f.ring = append(f.ring, e)
	f.bytes += e.cost

	key := e.plain.Record.Key
	scopes := []scope{{}, {name: key.Name}, {namespace: key.Namespace}, {namespace: key.Namespace, name: key.Name}}
	if key.Namespace == "" {
		scopes = scopes[:2]
	}
	for _, s := range scopes {
		for w := range f.watchers[s] {
			if !w.isBehind && e.revision() > w.cursor && e.eventFor(&w.selection) != nil {
				w.markBehind(e.revision() - 1)
			}
		}
	}
}

func (f *feed) dropOldest() {
	oldest := f.ring[0]
	f.ring[0] = nil
	f.ring = f.ring[1:]
	f.startsAfter = oldest.revision()
	f.bytes -= oldest.cost
}

func (f *feed) after(revision int64) []*entry {
	start, _ := slices.BinarySearchFunc(f.ring, revision+1, func(e *entry, target int64) int {
		return cmp.Compare(e.revision(), target)
	})
	return f.ring[start:]
}

func (h *Hub) add(w *Watcher) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w.feed = h.feeds[w.selection.Resource]
	if w.feed == nil {
		head, _ := h.store.Head()
		w.feed = &feed{startsAfter: head, watchers: map[scope]map[*Watcher]struct{}{}}
		h.feeds[w.selection.Resource] = w.feed
	}
	s := scopeOf(&w.selection)
	if w.feed.watchers[s] == nil {
		w.feed.watchers[s] = map[*Watcher]struct{}{}
	}
	w.feed.watchers[s][w] = struct{}{}
}

func (h *Hub) remove(w *Watcher) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := scopeOf(&w.selection)
	delete(w.feed.watchers[s], w)
	if len(w.feed.watchers[s]) == 0 {
		delete(w.feed.watchers, s)
	}
	if len(w.feed.watchers) == 0 && h.feeds[w.selection.Resource] == w.feed {
		delete(h.feeds, w.selection.Resource)
	}
}
