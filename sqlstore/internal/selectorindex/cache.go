// Package selectorindex speeds up repeated lists by label or field on SQLite. An index on disk would cost flash on every write,
// so this one is in memory, is built only when such lists follow one another, and is dropped after ten seconds.
//
// An index only names candidates, which the list's usual query then reads and tests. So it may name too many, but never too few.
// It holds the attributes that each key has had at any revision since it was built. Each list brings it up to date by reading
// the part of the log that no list has read before, so writes cost nothing while nobody lists.
//
// A Cache is safe for concurrent use.
package selectorindex

import (
	"cmp"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

const (
	lifetime = 10 * time.Second
	// MaxCandidates bounds the work for one page, so that a whole list costs in proportion to its matches.
	MaxCandidates = 128
)

// Cache has an index for each range of keys that is being listed. The zero value is ready for use, and a nil Cache finds nothing.
type Cache struct {
	// MaxBytes bounds all indexes together. A range of keys that needs more is scanned in SQL. Zero sets no limit.
	MaxBytes int

	mu      sync.Mutex
	indexes map[keyRange]*cached
	bytes   int
	expiry  *time.Timer
}

// keyRange is the paths from first to last of one resource.
type keyRange struct{ resource, first, last string }

type cached struct {
	index
	// countedBytes is the index's part of Cache.bytes. Cache.mu guards it.
	countedBytes int
}

// Query is one page of a list.
type Query struct {
	Selection *record.Selection
	// From is the first path of the page.
	From string
	// Revision is the state to list. History is that of the connection's snapshot, and includes it.
	Revision int64
	History  backend.History
}

// Candidates include every path that a query selects before Next, or before the end if Next is "".
type Candidates struct {
	Paths []string
	Next  string
}

// Find returns nil if a scan is the better way to fill the page. db must be in a snapshot.
func (c *Cache) Find(db backend.Conn, q Query) (*Candidates, error) {
	if c == nil {
		return nil, nil
	}
	hints := hintsOf(q.Selection)
	first, last := q.Selection.Paths()
	if len(hints) == 0 || first == last {
		return nil, nil
	}
	keys := keyRange{q.Selection.Resource, first, last}
	entry := c.get(keys)
	found, size, err := entry.find(db, keys, q, hints)
	c.resize(keys, entry, size)
	return found, err
}

// hintsOf returns substrings that the attributes of every match contain.
func hintsOf(selection *record.Selection) (hints []string) {
	for _, hint := range append(selection.LabelHints(), selection.FieldHint()) {
		if hint != "" {
			// A search is fastest when its first byte is rare, which the leading comma is not.
			hints = append(hints, strings.TrimPrefix(hint, ","))
		}
	}
	return hints
}

func (c *Cache) get(keys keyRange) *cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.indexes == nil {
		c.indexes = map[keyRange]*cached{}
		c.expiry = time.AfterFunc(lifetime, c.Clear)
	}
	if c.indexes[keys] == nil {
		c.indexes[keys] = &cached{index: index{maxBytes: cmp.Or(c.MaxBytes, math.MaxInt)}}
	}
	return c.indexes[keys]
}

// resize counts an index at its present size. If all together are then too large, it drops the others.
func (c *Cache) resize(keys keyRange, entry *cached, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.indexes[keys] != entry {
		return // it has been dropped meanwhile
	}
	c.bytes += size - entry.countedBytes
	entry.countedBytes = size
	if c.bytes > entry.maxBytes {
		c.indexes = map[keyRange]*cached{keys: entry}
		c.bytes = size
	}
}

// Clear drops every index.
func (c *Cache) Clear() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
	c.indexes, c.bytes, c.expiry = nil, 0, nil
}
