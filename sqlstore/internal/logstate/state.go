// Package logstate is what a running server knows of its log without asking the database: the newest revision,
// which resources have changed, how much history there is to compact, and the uptime.
//
// The store's writer reports its own commits, and PostgreSQL's coordinator reports those of other servers.
// Either way subscribers are told before the head moves, and before a write is acknowledged or a Sync returns.
// On SQLite a read can find a commit a moment before the writer reports it, and Observe then moves the head first.
//
// A State is safe for concurrent use once Load has returned.
package logstate

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// State is the knowledge of one log.
type State struct {
	Clock   Clock
	Garbage Garbage

	// subscribers is by resource. It is replaced under mu and never changed, because the writer reads it without a lock.
	subscribers atomic.Pointer[map[string][]*subscriber]

	mu   sync.Mutex
	head int64
	// headUptime is that of the head's row, in milliseconds. It tells the row from another that was given the same revision.
	headUptime int64
	// watermark is the newest that a Summary has reported.
	watermark int64
	// lastChange has the newest change of each resource, and lastTagChange the newest that tables.ChangesTags matches.
	// They account only for the changes after knownFrom.
	lastChange    map[string]int64
	lastTagChange int64
	knownFrom     int64
	headMoved     chan struct{} // nil while nobody waits
	tagWait       *tagWait      // nil while nobody waits
}

// New returns an empty State. Compaction is due once the history takes more than maxHistoryBytes, unless that is zero.
func New(maxHistoryBytes int64) *State {
	return &State{
		Garbage:    Garbage{maxBytes: maxHistoryBytes, compactionDue: make(chan struct{}, 1)},
		lastChange: map[string]int64{},
	}
}

// Load starts the state, and its clock, from a database that has just been opened.
func (s *State) Load(db backend.Conn) error {
	const query = `
		SELECT state.garbage, ifnull(newest.garbage, 0), state.uptime, ifnull(newest.uptime, 0)
		FROM state LEFT JOIN (SELECT garbage, uptime FROM log ORDER BY revision DESC LIMIT 1) AS newest ON TRUE`
	var collected, garbage, uptime int64
	if err := db.Row(query).Scan(&collected, &garbage, &uptime, &s.headUptime); err != nil {
		return err
	}
	s.Garbage.collected.Store(collected)
	s.Garbage.total.Store(max(collected, garbage))
	s.Clock.start(time.Duration(max(uptime, s.headUptime)) * time.Millisecond)
	history, err := tables.ReadHistory(db)
	s.head, s.knownFrom = history.Head, history.Head
	return err
}

// Head returns the newest known revision, and a channel that closes when there is a newer one.
func (s *State) Head() (int64, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.headMoved == nil {
		s.headMoved = make(chan struct{})
	}
	return s.head, s.headMoved
}

// Newest returns the newest known revision, and the uptime in its row in milliseconds.
func (s *State) Newest() (revision, uptime int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.head, s.headUptime
}

// Knows reports whether the head has reached a revision.
func (s *State) Knows(revision int64) bool {
	head, _ := s.Newest()
	return revision <= head
}

// History is as of the last Summary.
func (s *State) History() backend.History {
	s.mu.Lock()
	defer s.mu.Unlock()
	return backend.History{Watermark: s.watermark, Head: s.head}
}

// IsUnchanged reports whether a span of the log is known to hold no change to some resources, which spares a read.
func (s *State) IsUnchanged(resources []string, after, through int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return after >= s.knownFrom && through <= s.head &&
		!slices.ContainsFunc(resources, func(resource string) bool { return s.lastChange[resource] > after })
}

// Write is one of this server's committed writes.
type Write struct {
	Resource string
	Revision int64
	// ChangesTags is set for a delete, and for a write that adds or removes a tag.
	ChangesTags bool
}

// Committed takes the writes of one transaction, in order, and the uptime in their rows in milliseconds.
func (s *State) Committed(writes []Write, uptime int64) {
	if len(writes) == 0 {
		return
	}
	StoreMax(&s.Clock.saved, uptime)
	subscribers := s.currentSubscribers()
	for _, w := range writes {
		for _, sub := range subscribers[w.Resource] {
			sub.notify(Span{w.Revision, w.Revision})
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range writes {
		// Observe or Apply may have seen this write already, and Apply later ones too.
		s.lastChange[w.Resource] = max(s.lastChange[w.Resource], w.Revision)
		if w.Revision <= s.head {
			continue
		}
		s.headUptime = uptime
		if w.ChangesTags {
			s.lastTagChange = w.Revision
			s.endTagWait()
		}
		s.moveHead(w.Revision, w.Revision-1)
	}
}

// Observe moves the head to a revision that a read has found, without knowing what has changed.
func (s *State) Observe(head int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moveHead(head, head)
}

// HistoryDropped has every reader list again after tables.SkipTo. collectedBytes is the garbage at the new watermark.
func (s *State) HistoryDropped(head, collectedBytes int64) {
	s.Garbage.SetCollected(collectedBytes)
	for _, subscribers := range s.currentSubscribers() {
		for _, sub := range subscribers {
			sub.notify(Span{head, head})
		}
	}
	s.Observe(head)
}

// moveHead moves the head forward. What changed up to unknownThrough is not known. The caller holds mu.
func (s *State) moveHead(head, unknownThrough int64) {
	if head <= s.head {
		return
	}
	if unknownThrough > s.head {
		s.knownFrom = unknownThrough
		s.endTagWait()
	}
	s.head = head
	if s.headMoved != nil {
		close(s.headMoved)
		s.headMoved = nil
	}
}

// StoreMax sets a counter to a value, unless it is greater already.
func StoreMax(counter *atomic.Int64, value int64) {
	for old := counter.Load(); old < value && !counter.CompareAndSwap(old, value); {
		old = counter.Load()
	}
}
