package sqlstore

import (
	"context"
	"iter"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/dump"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// Position returns how far the database has come.
func (s *Store) Position(ctx context.Context) (Position, error) {
	at, err := tables.SnapshotPosition(ctx, s.readers)
	at.Uptime = s.Uptime()
	return at, err
}

// Export gives sink every live record in the database, all at one revision. Writes go on meanwhile, but compaction waits.
// It leaves out the resources in memory, and fails rather than pass on damage.
func (s *Store) Export(ctx context.Context, sink Sink) error {
	defer s.holdHistory()()
	source := dump.Source{Readers: s.readers, IsShared: s.IsShared(), Uptime: s.Uptime(), Ciphers: s.options.Encryption.Ciphers}
	return dump.Export(ctx, source, sink)
}

// Import makes a new, synced database at path. The records keep their revisions, and its history starts at at.Revision.
// After an error or a crash the file is of no use, so make it under a name that no server opens.
func Import(ctx context.Context, path string, at Position, records iter.Seq2[*Stored, error]) error {
	return sqlite.Import(ctx, path, func(db backend.Conn) error { return dump.Import(ctx, db, at, records) })
}
