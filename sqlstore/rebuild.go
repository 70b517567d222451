package sqlstore

import (
	"context"
)

// rebuildIndexes makes the latest and tags tables, and the links in the log, anew from the sound rows of the log.
// It changes nothing unless the log is whole. Readers may have been given wrong answers, so all have to list again.
func (s *Store) rebuildIndexes(ctx context.Context, damaged []int64) error {
	const hasGap = `SELECT watermark FROM state WHERE (SELECT count(*) FROM log WHERE revision > watermark) <> ` + newestRevision + ` - watermark`
	var head, collected int64
	err := s.transact(ctx, func(db session) error {
		defer db.takeTime()()
		gaps := hasGap
		if db.link != nil {
			gaps = gapsWithinRanges()
		}
		if err := db.enforce(ctx, damaged, rule{"the log lacks revisions", gaps}); err != nil {
			return err
		}
		if err := db.rebuildLatest(damaged); err != nil {
			return err
		}
		if err := db.rebuildTags(); err != nil {
			return err
		}
		// This drops the history, and with it any broken links.
		kept, err := db.history()
		if err == nil {
			head, err = db.rangeAfter(kept.head)
		}
		if err == nil {
			head++
			err = db.skipTo(head)
		}
		if err == nil {
			err = db.send(`DELETE FROM log WHERE revision IN (SELECT revision FROM log EXCEPT SELECT revision FROM latest)`)
		}
		if err == nil {
			err = db.checkLog(ctx, damaged)
		}
		if err == nil {
			err = db.checkIndex(ctx, damaged)
		}
		if err != nil {
			return err
		}
		return db.row(`SELECT garbage FROM state`).Scan(&collected)
	})
	if err != nil {
		return err
	}
	if s.sharing != nil {
		return s.Sync(ctx)
	}
	s.noteSkipped(head, collected)
	return nil
}

// noteSkipped has all readers list again after skipTo.
func (s *Store) noteSkipped(head, collected int64) {
	raise(&s.collected, collected)
	if followers := s.followers.Load(); followers != nil {
		for _, ofResource := range *followers {
			for _, f := range ofResource {
				f.note(head, head)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(head, head)
}

// rebuildLatest keeps an entry whose row is damaged or gone, if the entry is sound or the row bears its key out.
// Otherwise an older version would take its place.
func (db session) rebuildLatest(damaged []int64) error {
	const withoutSoundRow = `
		SELECT resource, key, revision, live, uptime, labels, fields, checksum,
			EXISTS (SELECT 1 FROM log WHERE (log.revision, log.resource, log.key) = (latest.revision, latest.resource, latest.key))
		FROM latest
		WHERE revision IN ` + amongDamaged + ` OR NOT EXISTS (SELECT 1 FROM log WHERE log.revision = latest.revision)`
	const fromLog = `
		INSERT INTO latest (resource, key, revision, live, uptime, labels, fields, checksum)
		SELECT resource, key, revision, operation <> 3, uptime, labels, fields, checksum FROM log
		WHERE revision IN (SELECT max(revision) FROM log WHERE revision NOT IN ` + amongDamaged + ` GROUP BY resource, key)`
	var kept [][]any
	err := db.each(func(row scanner) error {
		var entry latestRow
		var resource, path, labels, fields string
		var uptime int64
		var hasOwnRow bool
		err := row.Scan(&resource, &path, &entry.revision, &entry.live, &uptime, &labels, &fields, &entry.checksum, &hasOwnRow)
		entry.labels, entry.fields = Attributes(labels), Attributes(fields)
		if err == nil && (hasOwnRow || entry.isSound(keyAt(resource, path))) {
			kept = append(kept, []any{resource, path, entry.revision, entry.live, uptime, labels, fields, int64(entry.checksum)})
		}
		return nil // an entry that cannot be scanned is not sound
	}, withoutSoundRow, asJSON(damaged))
	if err == nil {
		err = db.send(`DELETE FROM latest`)
	}
	if err == nil {
		err = db.send(fromLog, asJSON(damaged))
	}
	for i := 0; i < len(kept) && err == nil; i++ {
		err = db.send(setLatest, kept[i]...)
	}
	if err != nil {
		return err
	}
	return db.send(`UPDATE log SET previous = 0 WHERE previous >= revision`)
}

func (db session) rebuildTags() error {
	if err := db.send(`DELETE FROM tags`); err != nil {
		return err
	}
	return db.eachIndexed(func(key Key, fields Attributes) error {
		for _, tag := range fields.Tags() {
			if err := db.send(addTag, string(tag), key.Resource, key.path()); err != nil {
				return err
			}
		}
		return nil
	})
}

// mendRow is for a row of the log whose body and attributes match the index's checksum. The index has the rest of it.
func mendRow(db session, r Record) error {
	const statement = `
		UPDATE log SET resource = ?1, key = ?2, encoding = ?4, operation = CASE WHEN operation = 1 THEN 1 ELSE 2 END,
			checksum = ifnull((SELECT checksum FROM latest WHERE resource = ?1 AND key = ?2 AND revision = ?3), checksum)
		WHERE revision = ?3`
	seal, err := db.seal()
	if err != nil {
		return err
	}
	return db.send(statement, r.Resource, r.path(), r.Revision, seal.encodingOf(r.Resource))
}
