package sqlite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/coracle/coracle/migrations"
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/record"
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

const (
	pageSize = backend.PageSize
	// pageCountOffset is where the database's header has its size in pages.
	pageCountOffset = 28
	// checkpointBytes is small so that commits soon overwrite the WAL, which syncs faster than growing it.
	checkpointBytes = 1 << 20
	maxWALBytes     = 16 << 20
	readConnections = 4
	memoryURI       = ":memory:"
)

// layoutPragmas take effect only before the first write, and in this order.
func layoutPragmas() string {
	return fmt.Sprintf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;", pageSize)
}

// writerPragmas sets the timeout before any pragma that reads the file. The lock of a store that has just closed
// lasts until a child process that the program was starting has dropped its copy of the file descriptor.
func writerPragmas() string {
	return fmt.Sprintf(`
		PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
		PRAGMA cache_size = -1536; PRAGMA temp_store = MEMORY;
		PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d;`, checkpointBytes/pageSize, maxWALBytes/2)
}

const readerPragmas = `PRAGMA busy_timeout = 5000; PRAGMA cache_size = -1536; PRAGMA temp_store = MEMORY; PRAGMA query_only = ON;`

func fileURI(path, query string) string {
	return (&url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: query}).String()
}

// Options are for Open and OpenMemory.
type Options struct {
	Encryption record.Encryption
	// Prepare runs in a transaction once the database is migrated. State is loaded in the same transaction, after it.
	Prepare func(backend.Conn) error
	State   *logstate.State
	Logger  *slog.Logger
}

// database is what a File and a Memory have in common.
type database struct {
	options         Options
	readers, writer *backend.Pool
}

// Readers implements backend.Database.
func (d *database) Readers() *backend.Pool { return d.readers }

// Writer implements backend.Database.
func (d *database) Writer() *backend.Pool { return d.writer }

// Coordinator implements backend.Database.
func (d *database) Coordinator() backend.Coordinator { return standalone{d.readers, d.options.State} }

// CheckRecord implements backend.Database.
func (d *database) CheckRecord(*record.Record) error { return nil }

// reencrypt also records that the file may hold bodies in their old form, for dropRemnants.
func (d *database) reencrypt(db backend.Conn) error {
	if hasRewritten, err := tables.Reencrypt(db, d.options.Encryption); err != nil || !hasRewritten {
		return err
	}
	return db.Exec(`UPDATE state SET has_remnants = EXISTS (SELECT 1 FROM sqlite_sequence WHERE seq > 0)`)
}

func (d *database) loadState(db backend.Conn) error {
	if err := d.options.Prepare(db); err != nil {
		return err
	}
	return d.options.State.Load(db)
}

// openMigrated returns a pool of one.
func openMigrated(ctx context.Context, uri, pragmas string) (*backend.Pool, error) {
	pool, err := openPool(ctx, uri, pragmas, 1)
	if err != nil {
		return nil, err
	}
	if err := pool.Use(ctx, func(db backend.Conn) error { return migrations.Apply(ctx, sqlConn(db)) }); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return pool, nil
}

// housekeepingInterval is that of all the package's timers, so that they wake the process together.
const housekeepingInterval = 5 * time.Second

// trimCaches frees the page caches of a pool whenever a burst of work is over, until ctx ends.
func trimCaches(ctx context.Context, pool *backend.Pool) {
	const maxQuietUses, minBurstUses = 5, 100
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	var usesAtTick, usesAtTrim int
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		uses := pool.Uses()
		if uses-usesAtTick <= maxQuietUses && uses-usesAtTrim > minBurstUses {
			pool.EachIdle(func(db backend.Conn) { _ = db.Exec(`PRAGMA shrink_memory`) }) // failing only keeps the cache
			usesAtTrim = uses
		}
		usesAtTick = uses
	}
}

// vacuumStepPages bounds a transaction that frees pages, since clients' writes wait behind it.
const vacuumStepPages = (1 << 20) / pageSize

// countFreePages also returns how many must be free before shrinking is worth it: a third of the database.
// Fewer are left for new rows, since moving pages wears the card too.
func (d *database) countFreePages(ctx context.Context) (free, worthwhile int64, err error) {
	var total int64
	err = d.readers.Use(ctx, func(db backend.Conn) error {
		return db.Row(`SELECT * FROM pragma_freelist_count, pragma_page_count`).Scan(&free, &total)
	})
	return free, max(vacuumStepPages, total/3), err
}

// vacuum frees some pages in steps. It stops early if compaction has become more urgent.
func (d *database) vacuum(ctx context.Context, disk backend.Disk, pages, step int64) error {
	for ; pages > 0 && !d.options.State.Garbage.IsOverLimit(); pages -= step {
		err := disk.Transact(ctx, backend.WholeReserve, func(db backend.Conn) error {
			return db.Exec(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, step))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// UsedBytes returns the size of a SQLite database without its free pages.
func UsedBytes(db backend.Conn) (used int64, err error) {
	const query = `SELECT (page_count - freelist_count) * ? FROM pragma_page_count, pragma_freelist_count`
	err = db.Row(query, int64(pageSize)).Scan(&used)
	return used, err
}
