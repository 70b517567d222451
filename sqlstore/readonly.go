package sqlstore

import (
	"context"
	"fmt"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/dump"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

// ReadOnly reads a database without a Store, in any released format. No file is changed, made or removed through it.
type ReadOnly struct {
	source dump.Source
	loss   error
	close  func() error
}

// OpenReadOnly takes no lock: the caller must keep any Store away until Close.
// It writes only to finish the emptying of a WAL on a full disk, if that was cut short, since the database cannot be read before.
func OpenReadOnly(ctx context.Context, path string) (*ReadOnly, error) {
	reader, err := sqlite.OpenReader(ctx, path)
	if err != nil {
		return nil, err
	}
	return readOnlyFile(reader), nil
}

func readOnlyFile(reader *sqlite.Reader) *ReadOnly {
	return &ReadOnly{source: dump.Source{Readers: reader.Pool}, loss: reader.Loss(), close: reader.Close}
}

// Close closes the database.
func (r *ReadOnly) Close() error { return r.close() }

// VerifyWith makes Check and Export verify the bodies that are encrypted under a cipher too.
func (r *ReadOnly) VerifyWith(c *Cipher) { r.source.Ciphers = append(r.source.Ciphers, c) }

// Position is as a Store's.
func (r *ReadOnly) Position(ctx context.Context) (Position, error) {
	return tables.SnapshotPosition(ctx, r.source.Readers)
}

// Export is as a Store's.
func (r *ReadOnly) Export(ctx context.Context, sink Sink) error {
	return dump.Export(ctx, r.source, sink)
}

// Check is as a Store's, and also fails for LostWrites.
func (r *ReadOnly) Check(ctx context.Context) error {
	if err := r.LostWrites(); err != nil {
		return err
	}
	return integrity.Check(ctx, r.source.Readers, r.source.Ciphers)
}

// LostWrites returns damage if the WAL is damaged or missing. The next start goes on without the writes that it held.
func (r *ReadOnly) LostWrites() error {
	if r.loss == nil {
		return nil
	}
	return fmt.Errorf("%w; a server that is started here goes on without them", r.loss)
}

// Salvage visits the live records of some resources, or of all if that is nil, in the order of an export.
// It goes on past damage. A record that is known to exist, but cannot be read, has only its key and revision.
func (r *ReadOnly) Salvage(ctx context.Context, resources []string, visit func(*Stored) error) (found Salvaged, err error) {
	err = r.source.Readers.Use(ctx, func(db backend.Conn) (err error) {
		found, err = dump.Salvage(ctx, db, resources, visit)
		return err
	})
	return found, err
}

// SalvageFile is Salvage for a SQLite file that may be too damaged for OpenReadOnly. The caller must keep any Store away.
func SalvageFile(ctx context.Context, path string, resources []string, visit func(*Stored) error) (Salvaged, error) {
	reader, err := sqlite.OpenDamaged(ctx, path)
	if err != nil {
		return Salvaged{}, err
	}
	defer func() { _ = reader.Close() }() // it was only read
	found, err := readOnlyFile(reader).Salvage(ctx, resources, visit)
	found.HasLostWrites = reader.Loss() != nil
	return found, err
}
