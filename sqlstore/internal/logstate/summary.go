package logstate

// Summary sums up the log after a revision, which is all that a server needs to know of the commits of others.
// Its uptimes are in milliseconds.
type Summary struct {
	After, Watermark int64
	Head, HeadUptime int64
	// Changed has, by resource, the first and the last revision that changed it.
	Changed       map[string]Span
	LastTagChange int64

	GarbageBytes, CollectedBytes int64
	SavedUptime                  int64
}

// Add takes the changes to one resource, and the uptime at the last of them.
func (u *Summary) Add(resource string, changed Span, uptime int64) {
	if u.Changed == nil {
		u.Changed = map[string]Span{}
	}
	u.Changed[resource] = changed
	if changed.Last > u.Head {
		u.Head, u.HeadUptime = changed.Last, uptime
	}
}

// unknownThrough is past u.After if the summary lacks its first changes: compaction has dropped them,
// there were too many for one read, or a new range of revisions has started.
func (u *Summary) unknownThrough() int64 {
	first := u.Head + 1
	for _, changed := range u.Changed {
		first = min(first, changed.First)
	}
	return max(u.Watermark, first-1)
}

// Apply takes a summary, which may be late or repeat another. Calls must not overlap, or subscribers would hear of spans out of order.
func (s *State) Apply(u *Summary) {
	unknownThrough := u.unknownThrough()
	s.Clock.CatchUp(max(u.SavedUptime, u.HeadUptime))
	s.Garbage.SetTotal(max(u.GarbageBytes, u.CollectedBytes))
	s.Garbage.SetCollected(u.CollectedBytes)
	if !s.Knows(u.Head) {
		for resource, subscribers := range s.currentSubscribers() {
			changed, isChanged := u.Changed[resource]
			if unknownThrough > u.After {
				changed = Span{u.After + 1, u.Head}
			} else if !isChanged {
				continue
			}
			for _, sub := range subscribers {
				sub.notify(changed)
			}
		}
	}
	s.Garbage.CompactIfOverLimit()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.watermark = max(s.watermark, u.Watermark)
	if u.Head <= s.head {
		return
	}
	for resource, changed := range u.Changed {
		s.lastChange[resource] = max(s.lastChange[resource], changed.Last)
	}
	if u.LastTagChange > s.head {
		s.lastTagChange = u.LastTagChange
		s.endTagWait()
	}
	s.headUptime = u.HeadUptime
	s.moveHead(u.Head, unknownThrough)
}
