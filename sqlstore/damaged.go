package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// DamagedError is the error for an object whose stored version fails its checksum.
// A write that names that version's revision deletes or overwrites it as usual.
type DamagedError struct {
	// Record has the key and the revision. Its labels and fields are set only if they are sound.
	// Its body is as it was found, and cannot be trusted.
	Record Record
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("the stored copy of %s is damaged at revision %d; delete the object or replace it",
		e.Record.Describe(), e.Record.Revision)
}

// Describe names an object for a message. A damaged name may hold any bytes, so it is quoted.
func (k Key) Describe() string {
	return fmt.Sprintf("%q", k.Resource+" "+strings.TrimPrefix(k.path(), "/"))
}

// maxDamagedObjects bounds what a store remembers and logs. Any further ones are refused all the same.
const maxDamagedObjects = 1000

// damagedObjects has the revision at which each object was found to be damaged.
type damagedObjects struct {
	mu        sync.Mutex
	revisions map[Key]int64
}

// add reports whether the damage is new.
func (d *damagedObjects) add(key Key, revision int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	known, isKnown := d.revisions[key]
	if isKnown && known == revision || !isKnown && len(d.revisions) == maxDamagedObjects {
		return false
	}
	if d.revisions == nil {
		d.revisions = map[Key]int64{}
	}
	d.revisions[key] = revision
	return true
}

func (d *damagedObjects) has(key Key, revision int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	known, isKnown := d.revisions[key]
	return isKnown && known == revision
}

func (d *damagedObjects) remove(key Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.revisions, key)
}

func (d *damagedObjects) keys() []Key {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(maps.Keys(d.revisions), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.path(), b.path()))
	})
}

// noteDamaged logs a damaged version once, and has the self-check look for more.
func (s *Store) noteDamaged(r Record) *DamagedError {
	err := &DamagedError{r}
	if s.damaged.add(r.Key, r.Revision) {
		s.options.Logger.Error("an object is damaged; the others are served as usual", "error", err)
		s.wakeSelfCheck()
	}
	return err
}

// KnownDamaged returns the objects that have been found to be damaged, in order. It reads nothing.
func (v Integrity) KnownDamaged() []Key {
	s := v.store
	return s.damaged.keys()
}

// forgetMended drops the objects that another store has replaced, or whose entry in the index has been rebuilt.
func (s *Store) forgetMended(ctx context.Context) error {
	for _, key := range s.damaged.keys() {
		if _, err := s.get(ctx, key); err == nil || errors.Is(err, ErrNotFound) {
			s.damaged.remove(key)
		} else if !IsDamage(err) {
			return err
		}
	}
	return nil
}

// tagsOfDamaged returns fields with the tags of a key whose entry in the index is damaged. It fails with a *DamagedError unless
// the write is meant to replace a damaged version, and the entry leads to a row of its own key. The self-check mends any other.
func (tx *transaction) tagsOfDamaged(w *pendingWrite, entry latestRow) (Attributes, error) {
	const leadsToOwnRow = `SELECT EXISTS (SELECT 1 FROM log WHERE revision = ? AND resource = ? AND key = ?)`
	key, mayReplace := w.Record.Key, false
	if w.replacesDamaged {
		if err := tx.db.row(leadsToOwnRow, entry.revision, key.Resource, key.path()).Scan(&mayReplace); err != nil {
			return "", err
		}
	}
	if !mayReplace {
		return "", &DamagedError{Record{Key: key, Revision: entry.revision}}
	}
	tags := map[string]string{}
	err := tx.db.each(func(row scanner) error {
		var tag string
		err := row.Scan(&tag)
		tags[tag] = ""
		return err
	}, `SELECT tag FROM tags WHERE resource = ? AND key = ?`, key.Resource, key.path())
	return NewAttributes(tags), err
}

// markReplaced lets Check pass over a damaged version that only waits for compaction. The key may be what was damaged.
func (tx *transaction) markReplaced(key Key, revision int64) error {
	const statement = `UPDATE log SET resource = ?, key = ?, checksum = ? WHERE revision = ?`
	return tx.db.send(statement, key.Resource, key.path(), int64(replacedChecksum), revision)
}
