package sqlstore

import (
	"cmp"
	"os"
	"time"
)

// Health is how a store is doing.
type Health struct {
	// FileBytes and WALBytes are the sizes of its files, and MemoryBytes what its second destination holds.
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

// Health never waits for the disk: the kernel knows the size of a file that is open.
func (s *Store) Health() Health {
	h := Health{Shortage: s.shortage(), QueuedWrites: len(s.queue), CommittingFor: s.writer.busyFor()}
	h.Fault, h.DamagedObjects = cmp.Or(s.files.check(), s.integrity.err()), len(s.damaged.keys())
	h.IsLeading = s.sharing == nil || s.sharing.lease.leads()
	h.WaitsForStandby = s.sharing != nil && s.sharing.isStalled.Load()
	if s.options.Path != "" {
		h.FileBytes, h.WALBytes = fileSize(s.options.Path), fileSize(s.options.Path+"-wal")
	}
	if s.memory != nil {
		h.MemoryBytes, h.Shortage = s.memory.lastUsedBytes.Load(), cmp.Or(h.Shortage, s.memory.shortage())
	}
	return h
}

func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
