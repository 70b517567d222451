package integrity

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// RebuildIndexes makes the latest and tags tables anew from the sound rows of the log, and drops the history with its links.
// It changes nothing if the log lacks rows. Readers may have been given wrong answers, so they all have to list again.
func RebuildIndexes(ctx context.Context, database backend.Database, damaged []int64) error {
	var head, collected int64
	err := database.Disk().Transact(ctx, backend.WholeReserve, func(db backend.Conn) (err error) {
		defer db.DisableTimeouts()()
		if err := verify(ctx, db, damaged, invariant{"the log lacks revisions", db.MissingRevisionsQuery()}); err != nil {
			return err
		}
		if err := rebuildLatest(db, damaged); err != nil {
			return err
		}
		if err := rebuildTags(db); err != nil {
			return err
		}
		if head, err = dropHistory(db); err != nil {
			return err
		}
		if err := checkLog(ctx, db, damaged); err != nil {
			return err
		}
		if err := checkIndex(ctx, db, damaged); err != nil {
			return err
		}
		return db.Row(`SELECT garbage FROM state`).Scan(&collected)
	})
	if err != nil {
		return err
	}
	return database.Coordinator().HistoryDropped(ctx, head, collected)
}

// dropHistory leaves only the rows that the index names, and so no broken link. It returns the new head.
func dropHistory(db backend.Conn) (head int64, err error) {
	history, err := tables.ReadHistory(db)
	if err != nil {
		return 0, err
	}
	if head, err = db.StartRange(history.Head); err != nil {
		return 0, err
	}
	head++
	if err := tables.SkipTo(db, head); err != nil {
		return 0, err
	}
	return head, db.Queue(`DELETE FROM log WHERE revision IN (SELECT revision FROM log EXCEPT SELECT revision FROM latest)`)
}

// rebuildLatest keeps an entry whose row in the log is damaged or gone, if the entry is sound or the row has the same key.
// Otherwise an older version would take its place.
func rebuildLatest(db backend.Conn, damaged revisions) error {
	const withoutSoundRow = `
		SELECT resource, key, revision, live, uptime, labels, fields, checksum,
			EXISTS (SELECT 1 FROM log WHERE (log.revision, log.resource, log.key) = (latest.revision, latest.resource, latest.key))
		FROM latest
		WHERE revision IN ` + amongDamaged + ` OR NOT EXISTS (SELECT 1 FROM log WHERE log.revision = latest.revision)`
	const fromLog = `
		INSERT INTO latest (resource, key, revision, live, uptime, labels, fields, checksum)
		SELECT resource, key, revision, operation <> 3, uptime, labels, fields, checksum FROM log
		WHERE revision IN (SELECT max(revision) FROM log WHERE revision NOT IN ` + amongDamaged + ` GROUP BY resource, key)`
	var kept [][]any // the arguments of SetLatest, with the key column exactly as it was
	err := db.Each(func(row backend.Row) error {
		var entry tables.IndexEntry
		var resource, path, labels, fields string
		var uptime int64
		var hasOwnRow bool
		err := row.Scan(&resource, &path, &entry.Revision, &entry.IsLive, &uptime, &labels, &fields, &entry.Checksum, &hasOwnRow)
		entry.Labels, entry.Fields = record.Attributes(labels), record.Attributes(fields)
		if err == nil && (hasOwnRow || entry.IsSound(record.KeyAt(resource, path))) {
			kept = append(kept, []any{resource, path, entry.Revision, entry.IsLive, uptime, labels, fields, int64(entry.Checksum)})
		}
		return nil // an entry that cannot be scanned is not sound
	}, withoutSoundRow, damaged.asJSON())
	if err != nil {
		return err
	}
	if err := db.Queue(`DELETE FROM latest`); err != nil {
		return err
	}
	if err := db.Queue(fromLog, damaged.asJSON()); err != nil {
		return err
	}
	for _, args := range kept {
		if err := db.Queue(backend.SetLatest, args...); err != nil {
			return err
		}
	}
	return db.Queue(`UPDATE log SET previous = 0 WHERE previous >= revision`)
}

func rebuildTags(db backend.Conn) error {
	if err := db.Queue(`DELETE FROM tags`); err != nil {
		return err
	}
	return eachIndexed(db, func(key record.Key, fields record.Attributes) error {
		return tables.UpdateTags(db, key, record.TagDiff{Added: fields.Tags()})
	})
}

// repairRow is for a row of the log whose body and attributes match the index's checksum. It restores the rest from the index.
func repairRow(db backend.Conn, r record.Record) error {
	const statement = `
		UPDATE log SET resource = ?1, key = ?2, encoding = ?4, operation = CASE WHEN operation = 1 THEN 1 ELSE 2 END,
			checksum = ifnull((SELECT checksum FROM latest WHERE resource = ?1 AND key = ?2 AND revision = ?3), checksum)
		WHERE revision = ?3`
	seal, err := tables.ReadSeal(db)
	if err != nil {
		return err
	}
	return db.Queue(statement, r.Resource, r.Path(), r.Revision, seal.EncodingOf(r.Resource))
}
