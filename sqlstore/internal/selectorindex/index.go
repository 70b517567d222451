package selectorindex

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// index covers one range of keys.
type index struct {
	maxBytes int

	mu    sync.Mutex
	state state
	// through is the revision up to which the log has been read. Without contents, it is the head at the last list.
	through int64
	// maxLag is the number of revisions from which reading the log costs more than a scan of the keys.
	maxLag int64
	contents
}

type state int

const (
	unused   state = iota // no list has asked yet
	wanted                // the next list builds it, if that comes soon enough
	building              // other lists scan meanwhile, since they would hold a connection while they waited
	ready
	unusable // the keys do not fit, so lists scan until the cache is cleared
)

// contents hold the attributes that each key has had at any revision from builtAt on.
type contents struct {
	builtAt int64
	base    table
	// later has the versions since builtAt whose attributes differ from those in base, in order and without repeats.
	later      []version
	laterBytes int
}

type version struct{ path, attributes string }

func (v version) compare(other version) int {
	return cmp.Or(cmp.Compare(v.path, other.path), cmp.Compare(v.attributes, other.attributes))
}

// isIndexable is false for a path that the table, or the JSON array in which candidates go to SQLite, would garble.
func (v version) isIndexable() bool {
	return utf8.ValidString(v.path) && !strings.Contains(v.path, "\x00") && !strings.Contains(v.attributes, "\x00")
}

func (c *contents) size() int {
	const overhead, versionBytes = 256, 32
	return overhead + c.base.size() + c.laterBytes + versionBytes*cap(c.later)
}

// find also returns the size that the index then has.
func (x *index) find(db backend.Conn, keys keyRange, q Query, hints []string) (found *Candidates, size int, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	err = x.update(db, keys, q)
	if err == nil && x.state == ready && q.Revision >= x.builtAt {
		found = x.search(hints, q.From)
	}
	return found, x.size(), err
}

// update brings the index up to the head of the snapshot, if that is worth it. The caller holds mu.
func (x *index) update(db backend.Conn, keys keyRange, q Query) error {
	head := q.History.Head
	switch {
	case x.state == building || x.state == unusable:
		return nil
	case x.state == unused: // building costs more than a scan, so it waits for a second list
		x.maxLag = backend.MaxRowsPerRead
		x.reset(wanted, head)
		return nil
	case head-x.through > x.maxLag: // lists are too rare among the writes
		x.reset(wanted, head)
		return nil
	case x.state == ready && x.through >= q.History.Watermark && len(x.later) <= x.base.rows()/4:
		return x.readLog(db, keys, head)
	case q.Revision == head: // an index that is built now could not answer for an older revision
		return x.build(db, keys, head)
	}
	x.reset(wanted, head)
	return nil
}

func (x *index) reset(to state, head int64) {
	x.state, x.through, x.contents = to, head, contents{}
}

// build releases mu while it reads.
func (x *index) build(db backend.Conn, keys keyRange, head int64) error {
	const query = `SELECT key, labels || fields FROM latest WHERE resource = ? AND key BETWEEN ? AND ? AND live ORDER BY key`
	x.reset(building, head)
	built := contents{builtAt: head}
	fits := true

	x.mu.Unlock()
	var v version
	err := db.Each(func(row backend.Row) error {
		if err := row.Scan(&v.path, &v.attributes); err != nil {
			return err
		}
		built.base.append(v)
		fits = v.isIndexable() && built.size() <= x.maxBytes
		if !fits {
			return backend.StopRows
		}
		return nil
	}, query, keys.resource, keys.first, keys.last)
	x.mu.Lock()

	switch {
	case err != nil:
		x.state = wanted
	case !fits:
		x.state = unusable
	default:
		x.state, x.contents = ready, built
		x.maxLag = int64(min(built.base.rows()/4, backend.MaxRowsPerRead))
	}
	return err
}

// readLog adds the versions that are new since the last list. It ignores deletes, which only leave a needless candidate.
func (x *index) readLog(db backend.Conn, keys keyRange, head int64) error {
	// The snapshot ends at head.
	const query = `SELECT key, labels || fields FROM log WHERE revision > ? AND resource = ? AND key BETWEEN ? AND ? AND operation <> 3`
	if head <= x.through {
		return nil
	}
	var v version
	err := db.Each(func(row backend.Row) error {
		if err := row.Scan(&v.path, &v.attributes); err != nil {
			return err
		}
		x.add(v)
		if !v.isIndexable() || x.size() > x.maxBytes {
			x.reset(unusable, head)
			return backend.StopRows
		}
		return nil
	}, query, x.through, keys.resource, keys.first, keys.last)
	if err != nil {
		return err
	}
	x.through = head
	return nil
}

func (c *contents) add(v version) {
	if c.base.has(v) {
		return
	}
	if i, isKnown := slices.BinarySearchFunc(c.later, v, version.compare); !isKnown {
		c.later = slices.Insert(c.later, i, v)
		c.laterBytes += len(v.path) + len(v.attributes)
	}
}

// search returns nil if the hints are in so many of the rows that a scan is faster.
func (c *contents) search(hints []string, from string) *Candidates {
	found, rowsSearched := c.base.search(hints, from)
	if 4*len(found.Paths) > rowsSearched {
		return nil
	}
	start, _ := slices.BinarySearchFunc(c.later, version{path: from}, version.compare)
	for _, v := range c.later[start:] {
		if found.Next != "" && v.path >= found.Next {
			break
		}
		if !slices.ContainsFunc(hints, func(hint string) bool { return !strings.Contains(v.attributes, hint) }) {
			found.Paths = append(found.Paths, v.path)
		}
	}
	slices.Sort(found.Paths)
	found.Paths = slices.Compact(found.Paths)
	if len(found.Paths) > MaxCandidates {
		found.Next = found.Paths[MaxCandidates]
		found.Paths = found.Paths[:MaxCandidates]
	}
	return found
}
