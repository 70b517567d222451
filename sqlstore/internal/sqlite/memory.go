package sqlite

import (
	"context"
	"errors"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// Memory is a database in memory. Readers and the writer share one connection, since such a database is private to its connection.
type Memory struct {
	database
	backend.NoDisk
}

// OpenMemory returns an empty database.
func OpenMemory(ctx context.Context, options Options) (*Memory, error) {
	pool, err := openMigrated(ctx, memoryURI, layoutPragmas()+writerPragmas())
	if err != nil {
		return nil, err
	}
	m := &Memory{database{options: options, readers: pool, writer: pool}, backend.NoDisk{Pool: pool}}
	err = pool.Transact(ctx, func(db backend.Conn) error {
		if err := m.reencrypt(db); err != nil {
			return err
		}
		return m.loadState(db)
	})
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Name implements backend.Database.
func (m *Memory) Name() string { return "" }

// Traits implements backend.Database.
func (m *Memory) Traits() backend.Traits { return backend.Traits{} }

// Disk implements backend.Database.
func (m *Memory) Disk() backend.Disk { return m }

// Shrink frees the memory of unused pages.
func (m *Memory) Shrink(ctx context.Context) error {
	free, worthwhile, err := m.countFreePages(ctx)
	if err != nil || free < worthwhile {
		return err
	}
	return m.vacuum(ctx, m, free, vacuumStepPages)
}

// Run implements backend.Database.
func (m *Memory) Run(ctx context.Context) { trimCaches(ctx, m.writer) }

// Shutdown has nothing to save.
func (m *Memory) Shutdown(context.Context) error { return nil }

// Close implements backend.Database.
func (m *Memory) Close() error { return m.writer.Close() }
