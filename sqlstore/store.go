package sqlstore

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
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	"github.com/coracle/coracle/sqlstore/internal/logstate"
	"github.com/coracle/coracle/sqlstore/internal/postgres"
	"github.com/coracle/coracle/sqlstore/internal/selectorindex"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
)

// Options say where a Store lives and how much history it keeps.
type Options struct {
	// Path is the database file. If it is empty, the store lives in memory.
	Path string
	// URL, if set, names a PostgreSQL database instead. Path, MaxBytes and InMemory do not go with it.
	URL string
	// HistoryAge is how long superseded versions are kept. Zero sets no limit.
	HistoryAge time.Duration
	// HistoryBytes is how many bytes of superseded versions are kept. Zero sets no limit.
	HistoryBytes int64
	// MaxBytes, if set, is the size from which writes fail with ErrNoRoom. History takes at most a quarter of it.
	MaxBytes int64
	// InMemory names the resources that a second store keeps in memory alone, with InMemoryBytes as its MaxBytes.
	// What the file holds of them is hidden meanwhile.
	InMemory      []string
	InMemoryBytes int64
	// SelectorIndexBytes bounds the memory that speeds up repeated lists by label or field. Zero sets no limit.
	SelectorIndexBytes int
	// Encryption, if set, covers the file and its WAL, and not what is kept in memory alone.
	Encryption Encryption
	// OnCommit, if set, is told of each transaction of writes, and how long it took with its sync.
	OnCommit func(writes int, took time.Duration)
	// Logger hears of failed housekeeping. The default is slog.Default.
	Logger *slog.Logger
}

// Store is an open database. Writes make progress only while Run runs.
type Store struct {
	options Options

	db backend.Database
	// These are the parts of db.
	traits          backend.Traits
	readers, writer *backend.Pool
	coordinator     backend.Coordinator
	disk            backend.Disk

	state     *logstate.State
	monitor   *integrity.Monitor
	selectors *selectorindex.Cache // nil on PostgreSQL, which scans faster than it would send the keys

	queue   chan *pendingWrite
	stopped chan struct{} // closed when the writer has returned

	sizeLimit sizeLimit
	// historyHolds counts the exports that keep compaction waiting.
	historyHolds atomic.Int64

	// memory is the store for the resources in Options.InMemory, if there are any. In that one, parent leads back,
	// and reservedThrough is the last revision that it may give out.
	memory, parent  *Store
	reservedThrough int64
}

// Open opens the database, creating or migrating it as needed. A database from a newer release is refused and left as it is.
// On PostgreSQL it fails with ErrUnavailable if a later try could succeed.
func Open(ctx context.Context, options Options) (*Store, error) {
	s := newStore(options)
	if options.URL != "" {
		if err := s.openPostgres(ctx); err != nil {
			return nil, err
		}
	} else if err := s.openSQLite(ctx); err != nil {
		return nil, fmt.Errorf("database %s: %w", options.Path, err)
	}
	return s, nil
}

func newStore(options Options) *Store {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.MaxBytes > 0 {
		options.HistoryBytes = max(min(cmp.Or(options.HistoryBytes, options.MaxBytes), options.MaxBytes/4), 1)
	}
	return &Store{
		options: options,
		state:   logstate.New(options.HistoryBytes),
		queue:   make(chan *pendingWrite, maxBatchWrites),
		stopped: make(chan struct{}),
	}
}

func (s *Store) openPostgres(ctx context.Context) error {
	if s.options.Path != "" || s.options.MaxBytes > 0 || len(s.options.InMemory) > 0 {
		return errors.New("a store on PostgreSQL has no file, no size limit and no resources in memory")
	}
	options := postgres.Options{Encryption: s.options.Encryption, State: s.state, Logger: s.options.Logger}
	db, err := postgres.Open(ctx, s.options.URL, options)
	if err != nil {
		return err
	}
	s.attach(db)
	return nil
}

func (s *Store) openSQLite(ctx context.Context) error {
	var memoryStart int64
	err := s.openFileOrMemory(ctx, func(db backend.Conn) (err error) {
		memoryStart, err = s.reserveMemoryRevisions(db)
		return err
	})
	if err != nil {
		return err
	}
	if len(s.options.InMemory) > 0 {
		if s.memory, err = s.openMemoryStore(ctx, memoryStart); err != nil {
			return errors.Join(err, s.Close())
		}
	}
	if s.traits.IsFile {
		s.readers.OnFailure = s.monitor.ReportError
		if err := s.monitor.CheckAtOpen(ctx); err != nil {
			return errors.Join(err, s.Close())
		}
	}
	return nil
}

// openFileOrMemory runs prepare in a transaction before the state is loaded.
func (s *Store) openFileOrMemory(ctx context.Context, prepare func(backend.Conn) error) (err error) {
	options := sqlite.Options{Encryption: s.options.Encryption, Prepare: prepare, State: s.state, Logger: s.options.Logger}
	var db backend.Database
	if s.options.Path == "" {
		db, err = sqlite.OpenMemory(ctx, options)
	} else {
		db, err = sqlite.Open(ctx, s.options.Path, options)
	}
	if err != nil {
		return err
	}
	s.attach(db)
	s.selectors = &selectorindex.Cache{MaxBytes: s.options.SelectorIndexBytes}
	return nil
}

func (s *Store) attach(db backend.Database) {
	s.db = db
	s.traits = db.Traits()
	s.readers, s.writer = db.Readers(), db.Writer()
	s.coordinator = db.Coordinator()
	s.disk = db.Disk()
	s.monitor = integrity.NewMonitor(integrity.Options{
		Database: db, Ciphers: s.options.Encryption.Ciphers, Logger: s.options.Logger, Get: s.get, Shortage: s.shortage,
	})
}

// Run commits writes, compacts the log and checks the database until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	var background sync.WaitGroup
	background.Go(func() { s.db.Run(ctx) })
	background.Go(func() { _ = s.Lead(ctx, s.runCompaction) }) // it returns no error
	if s.traits.IsFile || s.traits.IsRemote {
		background.Go(func() { s.monitor.Run(ctx) })
	}
	var memoryErr error
	if s.memory != nil {
		background.Go(func() { memoryErr = s.memory.Run(ctx) })
	}
	s.runWriter(ctx)
	background.Wait()
	return errors.Join(s.db.Shutdown(context.WithoutCancel(ctx)), memoryErr)
}

// Close waits for the reads in progress and closes the database. Call it once, after Run has returned.
func (s *Store) Close() error {
	s.selectors.Clear()
	var err error
	if s.memory != nil {
		err = s.memory.Close()
	}
	return errors.Join(err, s.db.Close())
}

// transact runs the store's own upkeep, which goes on when the disk is full.
func (s *Store) transact(ctx context.Context, work func(backend.Conn) error) error {
	return s.disk.Transact(ctx, backend.WholeReserve, work)
}
