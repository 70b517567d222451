package sqlstore

import (
	"cmp"
	"context"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/integrity"
)

// Health is how a store is doing.
type Health struct {
	// FileBytes and WALBytes are the sizes of its files, and MemoryBytes that of the resources in memory.
	FileBytes, WALBytes, MemoryBytes int64
	// Shortage is set while writes are being refused with ErrNoRoom.
	Shortage error
	// Fault is set if a file has been lost, or the database is damaged beyond single objects.
	Fault error
	// DamagedObjects counts those that are known of.
	DamagedObjects int
	// CommittingFor is the age of the transaction in flight, if there is one.
	CommittingFor time.Duration
	QueuedWrites  int
	// WaitsForStandby is set once a write has failed behind a commit that waits for PostgreSQL's synchronous standby.
	WaitsForStandby bool
	// IsLeading is false only for a store that shares its database, while another leads.
	IsLeading bool
}

// Health never waits for the disk or the database.
func (s *Store) Health() Health {
	status := s.coordinator.Status()
	h := Health{
		Shortage:        s.shortage(),
		Fault:           cmp.Or(s.disk.Fault(), s.monitor.Fault()),
		DamagedObjects:  len(s.monitor.DamagedKeys()),
		CommittingFor:   s.writer.BusyFor(),
		QueuedWrites:    len(s.queue),
		WaitsForStandby: status.WaitsForStandby,
		IsLeading:       status.IsLeading,
	}
	h.FileBytes, h.WALBytes = s.disk.Sizes()
	if s.memory != nil {
		h.MemoryBytes = s.memory.sizeLimit.usedBytes.Load()
		h.Shortage = cmp.Or(h.Shortage, s.memory.shortage())
	}
	return h
}

// Check reads the whole database and returns the first damage in it. The WAL cannot start over while it runs.
func (s *Store) Check(ctx context.Context) error {
	if err := s.disk.Fault(); err != nil {
		return err
	}
	defer s.disk.BeginLongRead()()
	err := integrity.Check(ctx, s.readers, s.options.Encryption.Ciphers)
	s.monitor.ReportError(err)
	return err
}

// Integrity is for callers that must not mistake a damaged object for one that is gone.
type Integrity struct{ store *Store }

// Integrity returns what the store knows of damage to single objects.
func (s *Store) Integrity() Integrity { return Integrity{s} }

// KnownDamaged returns the objects that have been found to be damaged, in order, and at most 1,000. It reads nothing.
func (i Integrity) KnownDamaged() []Key { return i.store.monitor.DamagedKeys() }

// ConfirmAbsent is for a caller that will destroy something because a key was not found. A changed byte in a file's index can hide
// a key, which then has no row to verify. The error is ErrConflict if the key exists after all, and ErrUnsound until the index
// is rebuilt. For a database that is no file it returns nil without a read.
func (i Integrity) ConfirmAbsent(ctx context.Context, key Key) error {
	s := i.store.For(key.Resource)
	if !s.traits.IsFile {
		return nil
	}
	return integrity.ConfirmAbsent(ctx, s.readers, key)
}
