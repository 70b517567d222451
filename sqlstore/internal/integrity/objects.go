package integrity

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// maxDamagedObjects bounds what a Monitor remembers and logs. Reads of any further ones fail all the same.
const maxDamagedObjects = 1000

// damagedObjects has the revision at which each object was found to be damaged.
type damagedObjects struct {
	mu        sync.Mutex
	revisions map[record.Key]int64
}

// add reports whether the damage is new.
func (d *damagedObjects) add(key record.Key, revision int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	known, isKnown := d.revisions[key]
	if isKnown && known == revision || !isKnown && len(d.revisions) == maxDamagedObjects {
		return false
	}
	if d.revisions == nil {
		d.revisions = map[record.Key]int64{}
	}
	d.revisions[key] = revision
	return true
}

// ReportDamaged logs a damaged version once, and starts a check for more. It returns the error for whoever asked for the version.
func (m *Monitor) ReportDamaged(r record.Record) *record.DamagedError {
	err := &record.DamagedError{Record: r}
	if m.objects.add(r.Key, r.Revision) {
		m.options.Logger.Error("an object is damaged; the others are served as usual", "error", err)
		m.ReportError(err)
	}
	return err
}

// IsDamaged reports whether a version has been found to be damaged.
func (m *Monitor) IsDamaged(key record.Key, revision int64) bool {
	m.objects.mu.Lock()
	defer m.objects.mu.Unlock()
	known, isKnown := m.objects.revisions[key]
	return isKnown && known == revision
}

// Forget is for an object whose damaged version has been replaced or deleted.
func (m *Monitor) Forget(key record.Key) {
	m.objects.mu.Lock()
	defer m.objects.mu.Unlock()
	delete(m.objects.revisions, key)
}

// DamagedKeys returns the objects that have been found to be damaged, in order.
func (m *Monitor) DamagedKeys() []record.Key {
	m.objects.mu.Lock()
	defer m.objects.mu.Unlock()
	return slices.SortedFunc(maps.Keys(m.objects.revisions), record.Key.Compare)
}

// forgetRepaired forgets the objects that another server has replaced, or whose entry in the index has been rebuilt.
func (m *Monitor) forgetRepaired(ctx context.Context) error {
	for _, key := range m.DamagedKeys() {
		switch _, err := m.options.Get(ctx, key); {
		case err == nil, errors.Is(err, backend.ErrNotFound):
			m.Forget(key)
		case !IsDamage(err):
			return err
		}
	}
	return nil
}

// StoredTags is for a write that replaces a version whose entry in the index is damaged. It returns fields that have the tags
// of the key, from the tags table. It reports false unless the entry leads to a row of the same key: a check repairs any other.
func StoredTags(db backend.Conn, key record.Key, revision int64) (fields record.Attributes, mayReplace bool, err error) {
	const leadsToOwnRow = `SELECT EXISTS (SELECT 1 FROM log WHERE revision = ? AND resource = ? AND key = ?)`
	if err := db.Row(leadsToOwnRow, revision, key.Resource, key.Path()).Scan(&mayReplace); err != nil || !mayReplace {
		return "", false, err
	}
	tags := map[string]string{}
	err = db.Each(func(row backend.Row) error {
		var tag string
		err := row.Scan(&tag)
		tags[tag] = ""
		return err
	}, `SELECT tag FROM tags WHERE resource = ? AND key = ?`, key.Resource, key.Path())
	return record.NewAttributes(tags), true, err
}

// MarkReplaced lets Check pass over a damaged version that only waits for compaction.
// It also sets the row's key, which may be what was damaged.
func MarkReplaced(db backend.Conn, key record.Key, revision int64) error {
	const statement = `UPDATE log SET resource = ?, key = ?, checksum = ? WHERE revision = ?`
	return db.Queue(statement, key.Resource, key.Path(), int64(record.ReplacedChecksum), revision)
}
