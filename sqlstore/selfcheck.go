package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// A database of up to this size is checked before Open returns, which takes a few milliseconds.
	// A larger one is checked while it serves.
	checkAtOpenBytes = 1 << 20
	// firstCheckAfter leaves the processor to the rest of the start.
	firstCheckAfter = 250 * time.Millisecond
	checkInterval   = 24 * time.Hour
	checkRetry      = time.Minute
	// maxDamagedRows is the number from which damage is no longer taken to be that of single objects.
	maxDamagedRows = 10_000
)

// integrity is what the self-check has found out about the database as a whole.
type integrity struct {
	due chan struct{}
	// fault is damage that is not confined to single objects, and that could not be mended.
	fault atomic.Pointer[error]
	// isCheckedAtOpen spares a small database a second check.
	isCheckedAtOpen bool
	// hasPassed is set once a check has found the index sound. Until then, a key that is not found may only be hidden.
	hasPassed atomic.Bool
}

func (i *integrity) err() error {
	if fault := i.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// refusal is set while answers could be wrong. A bad page alone only fails the queries that need it.
func (i *integrity) refusal() error {
	if err := i.err(); err != nil && errors.As(err, new(contradiction)) {
		return fmt.Errorf("%w: %w", ErrUnsound, err)
	}
	return nil
}

func (s *Store) wakeSelfCheck() {
	if s.integrity.err() != nil {
		return
	}
	select {
	case s.integrity.due <- struct{}{}:
	default:
	}
}

// checkAtOpen fails if the database could give wrong answers.
func (s *Store) checkAtOpen(ctx context.Context) error {
	if fileSize(s.options.Path) > checkAtOpenBytes {
		return nil
	}
	s.integrity.isCheckedAtOpen = s.selfCheck(ctx) == nil // the loop tries again
	return s.integrity.refusal()
}

// selfCheckLoop checks the database after a start, each day, and when a read has met damage, until ctx ends.
func (s *Store) selfCheckLoop(ctx context.Context) {
	wait := firstCheckAfter
	if s.integrity.isCheckedAtOpen {
		wait = checkInterval
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case <-s.integrity.due:
		}
		began := time.Now()
		wait = checkInterval
		if err := s.selfCheck(ctx); err != nil && ctx.Err() == nil {
			if wait = checkRetry; !IsTransient(err) {
				s.options.Logger.Error("checking the database failed; it will be tried again", "error", err)
			}
		}
		rest(ctx, 4*time.Since(began)) // however often reads ask for it
	}
}

// rowsReport is what a pass over the log has found.
type rowsReport struct {
	damaged          []int64 // revisions
	firstDamage      error
	hasOldFormatRows bool
}

func (p *pool) reportOnRows(ctx context.Context, ciphers []*Cipher) (report rowsReport, err error) {
	err = p.checkRows(ctx, ciphers, func(r *logRow, damage error) error {
		if damage == nil {
			report.hasOldFormatRows = report.hasOldFormatRows || r.checksum == noChecksum
			return nil
		}
		report.damaged, report.firstDamage = append(report.damaged, r.Revision), cmp.Or(report.firstDamage, damage)
		if len(report.damaged) > maxDamagedRows {
			return fmt.Errorf("over %d rows are %w", maxDamagedRows, report.firstDamage)
		}
		return nil
	})
	return report, err
}

// selfCheck finds all that Check would, and mends what can be derived from the log. It fails only if it could not finish.
func (s *Store) selfCheck(ctx context.Context) error {
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	rows, rowsErr := s.readers.reportOnRows(ctx, s.options.Encryption.Ciphers)
	if rowsErr != nil && !IsDamage(rowsErr) {
		return rowsErr
	}
	fault := s.readers.checkStructure(ctx, rows.damaged)
	if rowsErr == nil && errors.As(fault, new(contradiction)) {
		if err := s.rebuildIndexes(ctx, rows.damaged); err == nil {
			s.options.Logger.Error("the indexes were damaged, and have been rebuilt from the log; all watches start again",
				"database", s.name(), "cause", fault.Error())
			fault = s.readers.checkStructure(ctx, rows.damaged)
		} else if !IsDamage(err) {
			s.noteFault(fault)
			return err
		}
	}
	if fault != nil && !IsDamage(fault) {
		return fault
	}
	if s.noteFault(cmp.Or(fault, rowsErr)); s.integrity.err() != nil {
		return nil
	}
	s.integrity.hasPassed.Store(true)
	if err := cmp.Or(s.forgetMended(ctx), s.noteDamagedRows(ctx, rows)); err != nil || !rows.hasOldFormatRows {
		return err
	}
	return s.addChecksums(ctx)
}

// checkStructure prefers to report a contradiction, which is the graver fault.
func (p *pool) checkStructure(ctx context.Context, damaged []int64) error {
	if err := p.checkTables(ctx, damaged); err != nil {
		return err
	}
	return p.checkPages(ctx)
}

func (s *Store) noteFault(fault error) {
	if before := s.integrity.fault.Swap(&fault); fault != nil && (before == nil || *before == nil) {
		s.options.Logger.Error("the database is damaged, and the server is not ready", "error", fault)
	}
}

// noteDamagedRows goes by the index for the names, since a row's own key may be what is damaged.
func (s *Store) noteDamagedRows(ctx context.Context, rows rowsReport) error {
	if len(rows.damaged) == 0 {
		return nil
	}
	var current []Record
	err := s.readers.use(ctx, func(db session) error {
		return db.each(func(row scanner) error {
			var resource, path string
			var revision int64
			err := row.Scan(&resource, &path, &revision)
			current = append(current, Record{Key: keyAt(resource, path), Revision: revision})
			return err
		}, `SELECT resource, key, revision FROM latest WHERE live AND revision IN `+amongDamaged, asJSON(rows.damaged))
	})
	if err != nil {
		return err
	}
	for _, r := range current {
		if _, err := s.get(ctx, r.Key); err == nil { // a get reports any other damage itself
			err = s.transact(ctx, func(db session) error { return mendRow(db, r) })
			if err != nil {
				return err
			}
			s.options.Logger.Error("a row was damaged, and has been mended from the index", "database", s.name(), "object", r.Describe())
		}
	}
	if past := len(rows.damaged) - len(current); past > 0 {
		s.options.Logger.Error("past versions are damaged; watches that need them start again, and compaction will drop them",
			"database", s.name(), "versions", past)
	}
	return nil
}

// addChecksums gives one to each sound row from before format 5, a page at a time so that other writes go on.
func (s *Store) addChecksums(ctx context.Context) error {
	for after, isDone := int64(0), false; !isDone; {
		if err := s.shortage(); err != nil {
			return err
		}
		var page []logRow
		err := s.transact(ctx, func(db session) error {
			seal, err := db.seal()
			if err == nil {
				page, err = db.logRowsAfter(after, `checksum = 0`)
			}
			for i := 0; i < len(page) && err == nil; i++ {
				if page[i].verify(seal, s.options.Encryption.Ciphers) == nil {
					err = db.setChecksum(&page[i])
				}
			}
			return err
		})
		if err != nil {
			return err
		}
		if isDone = len(page) == 0; !isDone {
			after = page[len(page)-1].Revision
		}
	}
	return nil
}

// name is the database's, for the log.
func (s *Store) name() string {
	if s.sharing != nil {
		return s.sharing.name
	}
	return s.options.Path
}
