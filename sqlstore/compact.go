package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// Compaction shares the writer with clients, so it works in steps of this size.
const (
	compactStepRows  = 1024
	compactStepBytes = maxBatchBytes * 2
	vacuumStepPages  = (1 << 20) / pageSize
)

func (s *Store) isOvergrown() bool {
	return s.options.HistoryBytes > 0 && s.garbage.Load()-s.collected.Load() > s.options.HistoryBytes
}

func (s *Store) compactIfOvergrown() {
	if s.isOvergrown() {
		s.wakeCompaction()
	}
}

func (s *Store) wakeCompaction() {
	select {
	case s.compactionDue <- struct{}{}:
	default:
	}
}

func (s *Store) compactLoop(ctx context.Context) {
	var due, soon <-chan time.Time
	if s.options.HistoryAge > 0 {
		ticker := time.NewTicker(max(s.options.HistoryAge/2, time.Millisecond))
		defer ticker.Stop()
		due = ticker.C
	}
	s.compactIfOvergrown()
	for pause, wake := shortInterval, s.compactionDue; ; {
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-soon:
		case <-wake:
		}
		err := s.compact(ctx)
		if err == nil && s.shortage() != nil {
			err = errors.Join(s.recheckDisk(ctx), s.recheckLimit(ctx))
		}
		switch soon, wake = nil, s.compactionDue; {
		case err != nil && ctx.Err() == nil:
			if !errors.Is(err, ErrUnavailable) {
				s.options.Logger.Error("compaction failed; it will be tried again", "error", err)
			}
			soon, wake, pause = time.After(pause), nil, min(2*pause, time.Minute)
		case s.shortage() != nil:
			soon, pause = time.After(shortInterval), shortInterval
		default:
			pause = shortInterval
		}
	}
}

// holdHistory keeps compaction from passing any revision that is the newest from now on, until release is called.
func (s *Store) holdHistory() (release func()) {
	s.holds.Add(1)
	return func() {
		s.holds.Add(-1)
		s.compactIfOvergrown()
	}
}

// compact drops the history that is too old or too large. With nothing to drop it writes nothing.
func (s *Store) compact(ctx context.Context) error {
	dueUptime, dueGarbage := int64(-1), int64(-1)
	if s.options.HistoryAge > 0 {
		dueUptime = (s.Uptime() - s.options.HistoryAge).Milliseconds()
	}
	if s.shortage() != nil && s.garbage.Load()-s.collected.Load() > 16*pageSize {
		dueUptime = max(dueUptime, (s.Uptime() - shortHistoryAge).Milliseconds())
	}
	if s.isOvergrown() {
		// Going a quarter below the limit keeps the next write from starting another round.
		dueGarbage = s.garbage.Load() - s.options.HistoryBytes/4*3
	}
	if err := s.dropHistory(ctx, dueUptime, dueGarbage); err != nil || s.sharing != nil { // there, autovacuum releases the space
		return err
	}
	if err := s.releaseSpace(ctx); err != nil || !s.diskFull.Load() {
		return err
	}
	return s.writer.use(ctx, s.reclaimRoom)
}

// dropHistory drops the versions that had been superseded by an uptime, in milliseconds, or by a running total of garbage.
func (s *Store) dropHistory(ctx context.Context, dueUptime, dueGarbage int64) error {
	var watermark, target int64
	var err error
	if s.garbage.Load() != s.collected.Load() {
		if watermark, target, err = s.compactionTarget(ctx, dueUptime, dueGarbage); err != nil {
			return err
		}
	}
	rows := int64(compactStepRows)
	if s.diskFull.Load() { // a step must fit into the WAL
		rows /= 8
	}
	for watermark < target && s.holds.Load() == 0 {
		var reached, collected int64
		err := s.transact(ctx, func(db session) error {
			kept, err := db.history() // another store may have been compacting until a moment ago
			if reached = kept.watermark; err != nil || reached >= target {
				return err
			}
			after, err := db.skipGap(reached)
			if err == nil {
				reached, collected, err = s.compactStep(db, after, min(target, after+rows))
			}
			return err
		})
		switch {
		case errors.Is(err, ErrNoRoom) && rows > 1:
			rows /= 2
		case err != nil:
			return err
		default:
			watermark = reached
			raise(&s.collected, collected)
		}
	}
	return nil
}

// compactionTarget finds the last change that superseded a version which is due to go.
func (s *Store) compactionTarget(ctx context.Context, dueUptime, dueGarbage int64) (watermark, target int64, err error) {
	const query = `
		SELECT watermark, ifnull((SELECT revision FROM log
			WHERE revision > watermark AND operation <> ? AND (log.uptime <= ? OR log.garbage <= ?)
			ORDER BY revision DESC LIMIT 1), 0)
		FROM state`
	err = s.readers.use(ctx, func(db session) error {
		return db.row(query, int64(Create), dueUptime, dueGarbage).Scan(&watermark, &target)
	})
	return watermark, target, err
}

// compactStep moves the watermark from after to at most limit. Each key keeps the version it had at the watermark.
func (s *Store) compactStep(db session, after, limit int64) (watermark, collected int64, err error) {
	const stepEnd = `
		SELECT max(revision), max(garbage) FROM log
		WHERE revision > ?1 AND revision <= ?2 AND (garbage <= ?3 OR revision = ?1 + 1)`
	const dropDeletedKeys = `
		DELETE FROM latest WHERE (resource, key, revision) IN
			(SELECT resource, key, revision FROM log WHERE revision > ?1 AND revision <= ?2 AND operation = ?3)`
	const dropSuperseded = `
		DELETE FROM log WHERE revision IN (
			SELECT previous FROM log WHERE revision > ?1 AND revision <= ?2 UNION ALL
			SELECT revision FROM log WHERE revision > ?1 AND revision <= ?2 AND operation = ?3)`

	if err := db.row(stepEnd, after, limit, s.collected.Load()+compactStepBytes).Scan(&watermark, &collected); err != nil {
		return 0, 0, err
	}
	switch canFollow, err := s.canFollowLinks(db, after, watermark); {
	case err != nil:
		return 0, 0, err
	case canFollow:
		for _, drop := range []string{dropDeletedKeys, dropSuperseded} {
			if err := db.send(drop, after, watermark, int64(Delete)); err != nil {
				return 0, 0, err
			}
		}
	default:
		if err := db.dropUnindexed(watermark); err != nil {
			return 0, 0, err
		}
	}
	err = db.send(`UPDATE state SET watermark = ?, garbage = ?`, watermark, collected)
	return watermark, collected, cmp.Or(err, db.send(saveUptime, s.Uptime().Milliseconds()))
}

// canFollowLinks reports whether the operations and the links in a span of the log make sense. No checksum covers a link,
// and a changed one would have compaction drop another object's only row, or keep a version that a rebuild then brings back.
func (s *Store) canFollowLinks(db session, after, through int64) (bool, error) {
	const query = `
		SELECT count(old.revision) = count(DISTINCT old.revision) AND 0 = count(*) FILTER (WHERE
			new.previous >= new.revision OR (new.operation = 3) <> (new.body IS NULL) OR
			(new.operation <> 1 OR old.revision IS NOT NULL) AND (old.resource, old.key) IS NOT (new.resource, new.key))
		FROM log AS new LEFT JOIN log AS old ON old.revision = new.previous WHERE new.revision > ? AND new.revision <= ?`
	if s.files == nil {
		return true, nil
	}
	var canFollow bool
	err := db.row(query, after, through).Scan(&canFollow)
	return canFollow, err
}

// dropUnindexed is the slow way to compact, which goes by the index instead of the links up to the watermark.
func (db session) dropUnindexed(watermark int64) error {
	const dropRows = `
		DELETE FROM log WHERE revision IN (
			SELECT revision FROM log WHERE revision <= ?1
			EXCEPT SELECT revision FROM latest WHERE live EXCEPT SELECT previous FROM log WHERE revision > ?1)`
	if err := db.send(dropRows, watermark); err != nil {
		return err
	}
	return db.send(`DELETE FROM latest WHERE NOT live AND revision <= ?`, watermark)
}

// releaseSpace shrinks the file once more than a third of it is free, or the disk is full.
// Otherwise free pages are left for new rows, since moving pages wears the card too.
func (s *Store) releaseSpace(ctx context.Context) error {
	var free, total int64
	err := s.readers.use(ctx, func(db session) error {
		return db.row(`SELECT * FROM pragma_freelist_count, pragma_page_count`).Scan(&free, &total)
	})
	step, least, checkpoint := int64(vacuumStepPages), max(vacuumStepPages, total/3), emptyWAL
	if s.diskFull.Load() { // a step passes through the WAL, whose blocks others would take
		step, least, checkpoint = reserveSlice/pageSize/2, reserveSlice/pageSize/2, rewindWAL
	}
	if err != nil || free < least {
		return err
	}
	for ; free > 0 && !s.isOvergrown(); free -= step {
		err := s.transact(ctx, func(db session) error {
			return db.exec(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, step))
		})
		if err != nil {
			return err
		}
	}
	// The file itself shrinks only at a checkpoint.
	return s.writer.use(ctx, checkpoint)
}

// skipTo makes a later revision the newest and the oldest, and so drops all history.
func (db session) skipTo(revision int64) error {
	const moveWatermark = `UPDATE state SET watermark = ?, garbage = ifnull((SELECT max(garbage) FROM log WHERE garbage > state.garbage), garbage)`
	statements := []string{
		// The log and the index must agree that a row is not needed, since either may be damaged.
		`DELETE FROM log WHERE revision IN (
			SELECT previous FROM log UNION SELECT revision FROM log WHERE operation = 3 EXCEPT SELECT revision FROM latest WHERE live)`,
		`DELETE FROM latest WHERE NOT live`,
	}
	if db.link == nil {
		statements = append(statements, `DELETE FROM sqlite_sequence WHERE name = 'log'`, `INSERT INTO sqlite_sequence (name, seq) SELECT 'log', watermark FROM state`)
	}
	err := db.send(moveWatermark, revision)
	for i := 0; i < len(statements) && err == nil; i++ {
		err = db.send(statements[i])
	}
	return err
}
