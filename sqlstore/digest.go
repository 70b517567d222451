package sqlstore

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxDigestBytes bounds all digests together. A span that needs more is scanned in SQL.
	maxDigestBytes = 8 << 20
	digestLifetime = 10 * time.Second
	// maxCandidates bounds the work for one page, so that a whole list costs in proportion to its matches.
	maxCandidates = 128
)

// A digest is the keys and attributes of a span of one resource at one revision, as one text in memory.
// It stands in for an index on labels, which would cost flash on every write: searching it is twenty times
// faster than scanning in SQL. It only names candidates, which the usual query then reads and tests.
type digest struct {
	revision int64
	rows     int64
	text     []byte // path, NUL, attributes, NUL, and so on; nil if too large
	starts   []int32
}

type span struct{ resource, first, last string }

type digests struct {
	mu     sync.Mutex
	bySpan map[span]*digest
	bytes  int
	expiry *time.Timer
}

func (d *digest) size() int { return 256 + cap(d.text) + 4*cap(d.starts) }

// serves reports whether reading the log since the digest, or since a listed revision, beats a scan.
func (d *digest) serves(listedAt int64, kept history) bool {
	return d.revision >= kept.watermark && d.revision <= kept.head && kept.head-min(d.revision, listedAt) <= min(d.rows/4, maxRowsPerRead)
}

func (c *digests) get(s span) *digest {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySpan[s]
}

func (c *digests) put(s span, d *digest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.bySpan[s]; old != nil {
		c.bytes -= old.size()
	}
	if c.bytes += d.size(); c.bySpan == nil || c.bytes > maxDigestBytes {
		c.bySpan, c.bytes = map[span]*digest{}, d.size()
	}
	c.bySpan[s] = d
	if c.expiry == nil {
		c.expiry = time.AfterFunc(digestLifetime, c.clear)
	}
}

func (c *digests) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
	c.bySpan, c.bytes, c.expiry = nil, 0, nil
}

func (db session) digest(s span, head int64) (*digest, error) {
	const query = `SELECT key, labels || fields FROM latest WHERE resource = ? AND key BETWEEN ? AND ? AND live ORDER BY key`
	d := &digest{revision: head, text: []byte{}}
	var path, attributes string
	err := db.each(func(row scanner) error {
		if err := row.Scan(&path, &attributes); err != nil {
			return err
		}
		d.rows, d.starts = d.rows+1, append(d.starts, int32(len(d.text)))
		d.text = append(append(append(append(d.text, path...), 0), attributes...), 0)
		if d.size() > maxDigestBytes {
			d.text, d.starts = nil, nil
			return errEnough
		}
		return nil
	}, query, s.resource, s.first, s.last)
	return d, err
}

// candidates are paths among which are all that a query selects before next, or before the end if that is "".
type candidates struct {
	paths []string
	next  string
}

// candidates returns nil if a scan is the better way to fill the page.
func (c *digests) candidates(db session, q *ListQuery, listedAt int64, kept history) (found *candidates, err error) {
	// The search is fastest when its first byte is rare, which the leading comma is not.
	var hints [][]byte
	for _, hint := range append(q.labelHints(), q.fieldHint()) {
		if hint != "" {
			hints = append(hints, []byte(strings.TrimPrefix(hint, ",")))
		}
	}
	s := span{resource: q.Resource}
	if s.first, s.last = q.paths(); len(hints) == 0 || s.first == s.last {
		return nil, nil
	}
	d := c.get(s)
	if d == nil {
		c.put(s, &digest{revision: -1}) // making one costs more than a scan, so that waits for a second use
		return nil, nil
	}
	if !d.serves(listedAt, kept) && listedAt == kept.head {
		if d, err = db.digest(s, kept.head); err != nil {
			return nil, err
		}
		c.put(s, d)
	}
	if !d.serves(listedAt, kept) || d.text == nil {
		return nil, nil
	}
	if found = d.search(hints, q.From); found == nil {
		return nil, nil
	}
	const changedSince = `SELECT key FROM log WHERE revision > ? AND resource = ? AND key >= ? AND key < ?`
	err = db.each(func(row scanner) error {
		var path string
		err := row.Scan(&path)
		found.paths = append(found.paths, path)
		return err
	}, changedSince, min(d.revision, listedAt), s.resource, max(s.first, q.From), cmp.Or(found.next, s.last))
	return found, err
}

func (d *digest) textAt(start int32) []byte {
	text, _, _ := bytes.Cut(d.text[start:], []byte{0})
	return text
}

// search returns nil when the hints are in too many of the rows.
func (d *digest) search(hints [][]byte, from string) *candidates {
	found := &candidates{paths: []string{}}
	first, _ := slices.BinarySearchFunc(d.starts, []byte(from), func(start int32, from []byte) int { return bytes.Compare(d.textAt(start), from) })
	row := first
	for row < len(d.starts) {
		offset := bytes.Index(d.text[d.starts[row]:], hints[0])
		if offset < 0 {
			row = len(d.starts)
			break
		}
		row, _ = slices.BinarySearch(d.starts, d.starts[row]+int32(offset)+1)
		path := string(d.textAt(d.starts[row-1]))
		attributes := d.textAt(d.starts[row-1] + int32(len(path)) + 1)
		if slices.ContainsFunc(hints[1:], func(hint []byte) bool { return !bytes.Contains(attributes, hint) }) {
			continue
		}
		if len(found.paths) == maxCandidates {
			found.next = path
			break
		}
		found.paths = append(found.paths, path)
	}
	if 4*len(found.paths) > row-first {
		return nil
	}
	return found
}
