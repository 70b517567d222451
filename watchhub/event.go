package watchhub

import (
	"sync"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/sqlstore"
)

// Event is what a watcher is told. Watchers share it, so it must not be changed.
type Event struct {
	Type watch.EventType
	// Record has only a revision in a bookmark.
	Record sqlstore.Record
	// EndsInitialEvents marks the bookmark that follows the initial events.
	EndsInitialEvents bool

	mu        sync.Mutex
	encodings []any // each an *encoding of its own type
}

// encoding has a lock of its own, since a conversion webhook can make one format slow.
type encoding[F comparable, T any] struct {
	format F
	mu     sync.Mutex
	value  T
	isSet  bool
}

// Encoded returns an event's encoding in a format. Of all the watchers that ask, only the first calls encode.
func Encoded[F comparable, T any](e *Event, format F, encode func(F, *Event) (T, error)) (T, error) {
	known := encodingOf[F, T](e, format)
	known.mu.Lock()
	defer known.mu.Unlock()
	var err error
	if !known.isSet {
		known.value, err = encode(format, e)
		known.isSet = err == nil
	}
	return known.value, err
}

func encodingOf[F comparable, T any](e *Event, format F) *encoding[F, T] {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, other := range e.encodings {
		if known, ok := other.(*encoding[F, T]); ok && known.format == format {
			return known
		}
	}
	added := &encoding[F, T]{format: format}
	e.encodings = append(e.encodings, added)
	return added
}

// entry is one change in a ring, with the event for each way in which it can concern a selection.
type entry struct {
	// plain is for a selection that the object stays in, or is created in or deleted from.
	plain Event
	// entered and left are set for an update that changes attributes, and so can move the object into or out of a selection.
	entered, left *Event
	// cost is the memory that the entry counts for.
	cost int
}

func newEntry(c *sqlstore.Change) *entry {
	const copies = 3 // the stored bytes, and room for the usual encodings
	e := &entry{cost: copies * c.Size()}
	switch c.Operation {
	case sqlstore.Create:
		e.plain.Type, e.plain.Record = watch.Added, c.New
	case sqlstore.Delete:
		e.plain.Type, e.plain.Record = watch.Deleted, c.Old
	case sqlstore.Update:
		e.plain.Type, e.plain.Record = watch.Modified, c.New
		if c.Old.Labels != c.New.Labels || c.Old.Fields != c.New.Fields {
			e.entered = &Event{Type: watch.Added, Record: c.New}
			e.left = &Event{Type: watch.Deleted, Record: c.Old}
		}
	}
	return e
}

func (e *entry) revision() int64 { return e.plain.Record.Revision }

// eventFor returns nil if the change does not concern the selection.
func (e *entry) eventFor(s *sqlstore.Selection) *Event {
	matches := s.Matches(&e.plain.Record)
	matched := matches
	if e.left != nil {
		matched = s.Matches(&e.left.Record)
	}
	switch {
	case matches && matched:
		return &e.plain
	case matches:
		return e.entered
	case matched:
		return e.left
	}
	return nil
}
