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
	encodings []encoding
}

type encoding struct{ format, value any }

// Encoded returns an event's encoding in a format. Of all the watchers that ask, only the first calls encode.
func Encoded[F comparable, T any](e *Event, format F, encode func(F, *Event) (T, error)) (T, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, known := range e.encodings {
		if f, ok := known.format.(F); ok && f == format {
			if value, ok := known.value.(T); ok {
				return value, nil
			}
		}
	}
	value, err := encode(format, e)
	if err == nil {
		e.encodings = append(e.encodings, encoding{format, value})
	}
	return value, err
}

// entry is one change, as each kind of watcher sees it.
type entry struct {
	plain Event
	// entered and left are set for an update that changes attributes.
	entered, left *Event
	cost          int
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
	is := s.Matches(&e.plain.Record)
	was := is
	if e.left != nil {
		was = s.Matches(&e.left.Record)
	}
	switch {
	case is && was:
		return &e.plain
	case is:
		return e.entered
	case was:
		return e.left
	}
	return nil
}
