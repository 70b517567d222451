package integrity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

const (
	// MaxBytesCheckedAtOpen is the size up to which a file is checked before the store opens, which takes a few milliseconds.
	// A larger one is checked while it serves.
	MaxBytesCheckedAtOpen = 1 << 20
	// firstCheckDelay leaves the processor to the rest of the start.
	firstCheckDelay = 250 * time.Millisecond
	checkInterval   = 24 * time.Hour
	retryInterval   = time.Minute
)

// Options are what a Monitor works with.
type Options struct {
	Database backend.Database
	Ciphers  []*record.Cipher
	Logger   *slog.Logger
	// Get reads an object as a client would, and reports any damage to the Monitor.
	Get func(context.Context, record.Key) (record.Record, error)
	// Shortage returns why ordinary writes are being refused, if they are.
	Shortage func() error
}

// Monitor checks an open database, repairs what it can, and knows what remains damaged.
type Monitor struct {
	options Options
	readers *backend.Pool
	due     chan struct{}
	// wasCheckedAtOpen spares a small database a second check.
	wasCheckedAtOpen bool
	// hasPassed is set once a check has found the index sound.
	hasPassed atomic.Bool
	// fault is damage that is not confined to single objects, and that could not be repaired.
	fault   atomic.Pointer[error]
	objects damagedObjects
}

// NewMonitor returns a Monitor that has checked nothing yet.
func NewMonitor(options Options) *Monitor {
	return &Monitor{options: options, readers: options.Database.Readers(), due: make(chan struct{}, 1)}
}

// Fault returns the damage that goes beyond single objects, if there is any.
func (m *Monitor) Fault() error {
	if fault := m.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// CheckSound fails with ErrUnsound while answers could be wrong. A bad page alone fails only the queries that need it.
func (m *Monitor) CheckSound() error {
	if err := m.Fault(); err != nil && errors.As(err, new(contradiction)) {
		return fmt.Errorf("%w: %w", backend.ErrUnsound, err)
	}
	return nil
}

// MayHideKeys reports whether a key that is not found needs ConfirmAbsent, because a file's index has yet to pass a check.
func (m *Monitor) MayHideKeys() bool {
	return !m.hasPassed.Load() && m.options.Database.Traits().IsFile
}

// ReportError starts a check soon if an error is a sign of damage.
func (m *Monitor) ReportError(err error) {
	if !IsDamage(err) || m.Fault() != nil {
		return
	}
	select {
	case m.due <- struct{}{}:
	default:
	}
}

// CheckAtOpen checks a small file at once, and fails if it could give wrong answers. Call it before Run.
func (m *Monitor) CheckAtOpen(ctx context.Context) error {
	if fileBytes, _ := m.options.Database.Disk().Sizes(); fileBytes > MaxBytesCheckedAtOpen {
		return nil
	}
	m.wasCheckedAtOpen = m.CheckAndRepair(ctx) == nil // otherwise Run tries again
	return m.CheckSound()
}

// Run checks the database after a start, each day, and when a read has met damage, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var recheck sync.WaitGroup
	defer recheck.Wait()
	if m.options.Database.Traits().IsRemote {
		recheck.Go(func() {
			for backend.Sleep(ctx, time.Second) {
				_ = m.forgetRepaired(ctx) // the coordinator logs an outage
			}
		})
	}

	wait := firstCheckDelay
	if m.wasCheckedAtOpen {
		wait = checkInterval
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case <-m.due:
		}
		began := time.Now()
		wait = checkInterval
		if err := m.CheckAndRepair(ctx); err != nil && ctx.Err() == nil {
			wait = retryInterval
			if !backend.IsTransient(err) {
				m.options.Logger.Error("checking the database failed; it will be tried again", "error", err)
			}
		}
		backend.Sleep(ctx, 4*time.Since(began)) // so checks take at most a fifth of the time, however often reads ask for one
	}
}

// CheckAndRepair finds all that Check would, and repairs what can be derived from the log.
// It fails only if it could not finish. What it found is in Fault and DamagedKeys.
func (m *Monitor) CheckAndRepair(ctx context.Context) error {
	defer m.options.Database.Disk().BeginLongRead()()
	report, rowsErr := reportOnRows(ctx, m.readers, m.options.Ciphers)
	if rowsErr != nil && !IsDamage(rowsErr) {
		return rowsErr
	}
	fault := checkTablesAndPages(ctx, m.readers, report.damaged)
	if rowsErr == nil && errors.As(fault, new(contradiction)) {
		switch err := RebuildIndexes(ctx, m.options.Database, report.damaged); {
		case err == nil:
			m.options.Logger.Error("the indexes were damaged, and have been rebuilt from the log; all watches start again",
				"database", m.options.Database.Name(), "cause", fault.Error())
			fault = checkTablesAndPages(ctx, m.readers, report.damaged)
		case !IsDamage(err):
			m.setFault(fault)
			return err
		}
	}
	if fault != nil && !IsDamage(fault) {
		return fault
	}
	m.setFault(cmp.Or(fault, rowsErr))
	if m.Fault() != nil {
		return nil // the fault is a finding, and the check has finished
	}
	m.hasPassed.Store(true)
	if err := cmp.Or(m.forgetRepaired(ctx), m.handleDamagedRows(ctx, report.damaged)); err != nil || !report.hasOldFormatRows {
		return err
	}
	return m.addChecksums(ctx)
}

func (m *Monitor) setFault(fault error) {
	before := m.fault.Swap(&fault)
	if fault != nil && (before == nil || *before == nil) {
		m.options.Logger.Error("the database is damaged, and the server is not ready", "error", fault)
	}
}

// handleDamagedRows repairs or reports each. It takes the names from the index, since a row's own key may be what is damaged.
func (m *Monitor) handleDamagedRows(ctx context.Context, damaged revisions) error {
	if len(damaged) == 0 {
		return nil
	}
	var current []record.Record
	err := m.readers.Use(ctx, func(db backend.Conn) error {
		return db.Each(func(row backend.Row) error {
			var resource, path string
			var revision int64
			err := row.Scan(&resource, &path, &revision)
			current = append(current, record.Record{Key: record.KeyAt(resource, path), Revision: revision})
			return err
		}, `SELECT resource, key, revision FROM latest WHERE live AND revision IN `+amongDamaged, damaged.asJSON())
	})
	if err != nil {
		return err
	}
	name := m.options.Database.Name()
	for _, r := range current {
		if _, err := m.options.Get(ctx, r.Key); err != nil {
			continue // Get has reported the damage
		}
		if err := m.transact(ctx, func(db backend.Conn) error { return repairRow(db, r) }); err != nil {
			return err
		}
		m.options.Logger.Error("a row was damaged, and has been mended from the index", "database", name, "object", r.Describe())
	}
	if past := len(damaged) - len(current); past > 0 {
		m.options.Logger.Error("past versions are damaged; watches that need them start again, and compaction will drop them",
			"database", name, "versions", past)
	}
	return nil
}

// addChecksums gives one to each sound row from before format 5, a page at a time so that other writes go on.
func (m *Monitor) addChecksums(ctx context.Context) error {
	for after := int64(0); ; {
		if err := m.options.Shortage(); err != nil {
			return err
		}
		var page []tables.LogRow
		err := m.transact(ctx, func(db backend.Conn) error {
			seal, err := tables.ReadSeal(db)
			if err != nil {
				return err
			}
			if page, err = tables.LogRowsAfter(db, after, `checksum = 0`); err != nil {
				return err
			}
			for i := range page {
				if page[i].Verify(seal, m.options.Ciphers) != nil {
					continue
				}
				if err := tables.SetChecksum(db, &page[i]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].Revision
	}
}

func (m *Monitor) transact(ctx context.Context, work func(backend.Conn) error) error {
	return m.options.Database.Disk().Transact(ctx, backend.WholeReserve, work)
}
