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
	digestLifetime = time.Minute
	maxCandidates  = 2048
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
	return d != nil && d.revision >= kept.watermark && d.revision <= kept.head && kept.head-min(d.revision, listedAt) <= d.rows/4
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
	const query = `SELECT key, labels || fields FROM latest WHERE resource = ? AND key BETWEEN ? AND ? AND live`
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

// candidates returns paths among which are all that the query selects at the listed revision,
// or nil if a scan is the better way to find them.
func (c *digests) candidates(db session, q *ListQuery, listedAt int64, kept history) (paths []string, err error) {
	// The search is fastest when its first byte is rare, which the leading comma is not.
	hint := []byte(strings.TrimPrefix(cmp.Or(q.labelHint(), q.fieldHint()), ","))
	s := span{resource: q.Resource}
	if s.first, s.last = q.paths(); len(hint) == 0 || s.first == s.last {
		return nil, nil
	}
	d := c.get(s)
	if !d.serves(listedAt, kept) && listedAt == kept.head {
		if d, err = db.digest(s, kept.head); err != nil {
			return nil, err
		}
		c.put(s, d)
	}
	if !d.serves(listedAt, kept) || d.text == nil {
		return nil, nil
	}
	if paths = d.search(hint, q.From); paths == nil {
		return nil, nil
	}
	const changedSince = `SELECT key FROM log WHERE revision > ? AND resource = ? AND key BETWEEN ? AND ?`
	err = db.each(func(row scanner) error {
		var path string
		err := row.Scan(&path)
		paths = append(paths, path)
		return err
	}, changedSince, min(d.revision, listedAt), s.resource, max(s.first, q.From), s.last)
	return paths, err
}

// search returns nil when the hint is in too many rows.
func (d *digest) search(hint []byte, from string) []string {
	paths := []string{}
	for offset, hits := 0, int64(0); ; hits++ {
		found := bytes.Index(d.text[offset:], hint)
		if found < 0 {
			return paths
		}
		if hits >= min(maxCandidates, d.rows/4) {
			return nil
		}
		following, _ := slices.BinarySearch(d.starts, int32(offset+found+1))
		if path, _, _ := bytes.Cut(d.text[d.starts[following-1]:], []byte{0}); string(path) >= from {
			paths = append(paths, string(path))
		}
		offset += found + 1
	}
}
