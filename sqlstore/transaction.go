package sqlstore

import (
	"cmp"
	"context"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// transaction is one batch in the making.
type transaction struct {
	db    backend.Conn
	reads batchReads
	// head is the last revision given out. A checksum covers the revision, so that is chosen before the insert.
	head   int64
	uptime time.Duration
	// garbage is the running total of superseded bytes.
	garbage   int64
	usedBytes int64 // known only under MaxBytes
	// metGuard is the last guard that was found to hold. Neighbours in a batch mostly share one.
	metGuard Guard
	written  []logstate.Write
}

// begin reads what a batch needs to know before its first write.
func (s *Store) begin(db backend.Conn, b *batch) (tx *transaction, err error) {
	tx = &transaction{db: db, reads: directReads{db}}
	if s.traits.IsRemote {
		tx.reads, tx.head, err = s.prefetch(db, b)
	} else {
		tx.head, err = s.coordinator.BeginBatch(db)
	}
	if err != nil {
		return nil, err
	}
	tx.uptime = s.Uptime()
	tx.garbage = s.state.Garbage.Total()
	tx.written = make([]logstate.Write, 0, len(b.writes))
	if s.options.MaxBytes > 0 {
		tx.usedBytes, err = sqlite.UsedBytes(db)
	}
	return tx, err
}

// checkConditions checks all that a write depends on beside its own key: its guards, its fences, and room.
func (s *Store) checkConditions(ctx context.Context, tx *transaction, w *pendingWrite) error {
	if isMet, err := s.isGuardMet(ctx, tx, w.Guard); !isMet {
		return cmp.Or(err, ErrGuard)
	}
	if isMet, err := s.isGuardMet(ctx, tx, w.Definition); !isMet {
		return cmp.Or(err, ErrRedefined)
	}
	for _, fence := range w.fences {
		if err := tx.reads.checkFence(fence); err != nil {
			return err
		}
	}
	return s.checkRoom(tx, &w.Write)
}

// isGuardMet reads the parent's database in the store for resources in memory. The guard can then change before this
// transaction commits. But whoever learns of that change reads the memory only after the commit, since it has just one connection.
func (s *Store) isGuardMet(ctx context.Context, tx *transaction, guard Guard) (isMet bool, err error) {
	if guard.Revision == 0 || guard == tx.metGuard {
		return true, nil
	}
	var entry tables.IndexEntry
	if s.parent == nil {
		entry, err = tx.reads.lookUp(guard.Key)
	} else {
		err = s.parent.readers.Use(ctx, func(db backend.Conn) (err error) {
			entry, err = tables.LookUp(db, guard.Key)
			return err
		})
	}
	if err != nil || entry.LiveRevision() != guard.Revision {
		return false, err
	}
	tx.metGuard = guard
	return true, nil
}

// apply compares a write with the key's present version, and then writes the tags, the log and the index.
func (tx *transaction) apply(w *pendingWrite) error {
	key := w.Record.Key
	previous, err := tx.reads.lookUp(key)
	if err != nil {
		return err
	}
	if !previous.IsSound(key) {
		if previous.Fields, err = tx.fieldsOfDamaged(w, previous.Revision); err != nil {
			return err
		}
	}
	if previous.LiveRevision() != w.Record.Revision {
		return ErrConflict
	}
	tags := record.DiffTags(previous.Fields, w.Record.Fields)
	if err := tables.CheckTagsFree(tags, tx.reads.isTagged); err != nil {
		return err
	}

	// The write is accepted. An error from here on fails the whole transaction.
	tx.head++
	if previous.IsLive {
		tx.garbage += max(previous.BodySize, 1)
	}
	row := tables.LogRow{
		Stored:    Stored{Record: w.Record, WrittenAt: tx.uptime, Encoding: w.encoding},
		Operation: w.Operation,
		Checksum:  w.checksum.WithRevision(tx.head),
	}
	row.Revision = tx.head
	entry := tables.IndexEntry{
		Revision: row.Revision, IsLive: w.Operation != Delete, Labels: row.Labels, Fields: row.Fields,
		Checksum: row.Checksum, BodySize: int64(len(row.Body)),
	}
	if err := tables.UpdateTags(tx.db, key, tags); err != nil {
		return err
	}
	if w.replacesDamaged {
		if err := integrity.MarkReplaced(tx.db, key, previous.Revision); err != nil {
			return err
		}
	}
	if err := tables.Append(tx.db, &row, previous.Revision, tx.garbage); err != nil {
		return err
	}
	if err := tables.SetEntry(tx.db, key, &entry, tx.uptime); err != nil {
		return err
	}

	w.revision = row.Revision
	if key == tx.metGuard.Key {
		tx.metGuard = Guard{}
	}
	tx.reads.update(key, entry, tags)
	changesTags := w.Operation == Delete || !tags.IsEmpty()
	tx.written = append(tx.written, logstate.Write{Resource: key.Resource, Revision: row.Revision, ChangesTags: changesTags})
	return nil
}

// fieldsOfDamaged returns fields with the tags of a key whose entry in the index is damaged.
// It fails with a *DamagedError unless the write is meant to replace a damaged version, and safely can.
func (tx *transaction) fieldsOfDamaged(w *pendingWrite, revision int64) (Attributes, error) {
	if w.replacesDamaged {
		if fields, mayReplace, err := integrity.StoredTags(tx.db, w.Record.Key, revision); err != nil || mayReplace {
			return fields, err
		}
	}
	return "", &DamagedError{Record: Record{Key: w.Record.Key, Revision: revision}}
}
