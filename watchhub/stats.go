package watchhub

// Stats says how well the watchers keep up.
type Stats struct {
	// Behind is the number that have events waiting for them.
	Behind int
	// Lag is the most revisions, of any resource, that lie between a watcher and the head of its log.
	Lag int64
}

// Stats looks at every watcher. It does not touch the disk.
func (h *Hub) Stats() (stats Stats) {
	h.addStats(&stats)
	if h.memory != nil {
		h.memory.addStats(&stats)
	}
	return stats
}

func (h *Hub) addStats(stats *Stats) {
	h.mu.Lock()
	defer h.mu.Unlock()
	head, _ := h.store.Head()
	for _, f := range h.feeds {
		for _, watchers := range f.watchers {
			for w := range watchers {
				reached := max(w.cursor, h.polled)
				if w.isBehind {
					stats.Behind++
					reached = w.cursor
				}
				stats.Lag = max(stats.Lag, head-reached)
			}
		}
	}
}
