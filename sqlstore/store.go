// Package sqlstore keeps objects in SQLite or PostgreSQL as a log of revisions.
//
// A Store is safe for concurrent use. Writes queue for one writer, which commits whatever has gathered
// in one synced transaction: a write is acknowledged, and visible to any reader, only once it is durable.
// Reads share a small pool, and no call returns while it holds a transaction.
//
// Several stores may share a PostgreSQL database. Their writers take turns, and any read sees all that has been acknowledged.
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
)

// The outcomes that callers tell apart.
var (
	ErrNotFound  = errors.New("no such key")
	ErrConflict  = errors.New("the key is not at the expected revision")
	ErrGuard     = errors.New("the guarding key is not at the expected revision")
	ErrRedefined = errors.New("the defining key is not at the expected revision")
	ErrTaken     = errors.New("another key has an exclusive tag of the record")
	ErrNoRoom    = errors.New("there is no room for the write")
	ErrCompacted = errors.New("the revision has been compacted")
	ErrFuture    = errors.New("the revision has not been reached")
	ErrStopped   = errors.New("the store has stopped")

	// After these the store takes no writes until it is opened again. The log has the cause.
	ErrFileLost = errors.New("a file of the database is no longer in its place")
	ErrUnsound  = errors.New("the database could give wrong answers")

	// These come only from PostgreSQL. After ErrUnavailable nothing has been written.
	ErrUnavailable    = errors.New("the database is unavailable")
	ErrUnknownOutcome = errors.New("the database did not answer a commit, which may or may not have taken effect")
	ErrKeyTooLong     = errors.New("a name, or the UID of an owner, is too long for PostgreSQL to index")
)

// IsTransient reports whether an error comes of a state that the store has logged once.
func IsTransient(err error) bool {
	return errors.Is(err, ErrNoRoom) || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnknownOutcome) ||
		errors.Is(err, ErrFileLost) || errors.Is(err, ErrUnsound) || errors.As(err, new(*DamagedError))
}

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
	// InMemory names the resources that a second destination keeps in memory alone, with InMemoryBytes as its MaxBytes.
	// What the file holds of them is hidden meanwhile.
	InMemory      []string
	InMemoryBytes int64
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
	readers *pool
	writer  *pool
	digests digests
	sharing *sharing // nil on SQLite
	files   *files   // nil unless the database is a file
	skipDue *origin  // set while a full disk holds up skipUsedRevisions; after Open it belongs to the write loop

	integrity integrity
	damaged   damagedObjects
	longReads atomic.Int64 // the checks that are running

	queue   chan *pendingWrite
	stopped chan struct{}

	openedAt     time.Time
	uptimeAtOpen time.Duration
	uptimeAhead  atomic.Int64 // what it has been put forward by, to keep up with other stores

	garbage       atomic.Int64 // log.garbage at the head
	collected     atomic.Int64 // log.garbage at the watermark
	compactionDue chan struct{}

	reserve         *reserve // nil in memory
	diskFull        atomic.Bool
	refusedAtBytes  atomic.Int64 // the size at which MaxBytes last refused a write, until it shrinks
	refusedAtUptime atomic.Int64
	lastUsedBytes   atomic.Int64

	// A store may have a second destination, or be one. That one gives out no revision past reserved.
	memory, disk *Store
	reserved     int64

	holds atomic.Int64 // see holdHistory

	followers   atomic.Pointer[map[string][]*Follower] // by resource; replaced under mu
	savedUptime atomic.Int64                           // in milliseconds

	mu   sync.Mutex
	head int64
	// headUptime is that of the head's row. It tells the row from another that has been given the same revision.
	headUptime int64
	advanced   chan struct{} // nil while nobody waits
	tagLull    *lull         // the same
	// Every change after seenFrom was committed by this store, and lastChange has the newest of each resource, and under tagChanges of those.
	seenFrom   int64
	lastChange map[string]int64
}

// Open opens the database, creating or migrating it as needed.
// A database from a newer release is refused and left as it is.
func Open(ctx context.Context, options Options) (*Store, error) {
	s := newStore(options)
	if options.URL != "" {
		return s.openShared(ctx)
	}
	if err := s.connect(ctx); err != nil {
		return nil, fmt.Errorf("database %s: %w", options.Path, err)
	}
	if err := s.transact(ctx, func(db session) error { return db.reseal(options.Encryption) }); err != nil {
		return nil, fmt.Errorf("database %s: %w", options.Path, errors.Join(err, s.Close()))
	}
	if err := s.dropRemnants(ctx); err != nil {
		return nil, fmt.Errorf("database %s: %w", options.Path, err)
	}
	var memoryStart int64
	err := s.transact(ctx, func(db session) (err error) {
		if memoryStart, err = s.settleDestinations(db); err != nil {
			return err
		}
		return s.loadState(db)
	})
	if err == nil && len(options.InMemory) > 0 {
		err = s.openSecondDestination(ctx, memoryStart)
	}
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", options.Path, errors.Join(err, s.Close()))
	}
	if s.reserve != nil && !s.reserve.refill() {
		s.noteDiskFull()
	}
	if err := s.guardFiles(ctx); err != nil {
		return nil, fmt.Errorf("database %s: %w", options.Path, errors.Join(err, s.Close()))
	}
	return s, nil
}

// guardFiles starts all that notices damage to a database in a file.
func (s *Store) guardFiles(ctx context.Context) error {
	if s.files == nil {
		return nil
	}
	if err := s.recordFiles(ctx); err != nil {
		return err
	}
	if err := s.writer.use(ctx, s.files.watch); err != nil {
		return err
	}
	s.writer.guard = s.files.guard
	s.readers.onFailure = func(err error) {
		if IsDamage(err) {
			s.wakeSelfCheck()
		}
	}
	return s.checkAtOpen(ctx)
}

func newStore(options Options) *Store {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.MaxBytes > 0 {
		options.HistoryBytes = max(min(cmp.Or(options.HistoryBytes, options.MaxBytes), options.MaxBytes/4), 1)
	}
	return &Store{
		options:       options,
		queue:         make(chan *pendingWrite, maxBatchWrites),
		stopped:       make(chan struct{}),
		compactionDue: make(chan struct{}, 1),
		lastChange:    map[string]int64{},
		integrity:     integrity{due: make(chan struct{}, 1)},
	}
}

func (s *Store) connect(ctx context.Context) (err error) {
	if s.options.Path == "" {
		s.writer, err = openMemory(ctx)
		s.readers = s.writer
		return err
	}
	s.reserve = &reserve{path: s.options.Path + "-reserve"}
	var found origin
	err = s.reserve.drawOn(func() (err error) {
		found, err = s.openFile(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.skipUsedRevisions(ctx, found); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

func (s *Store) loadState(db session) error {
	const query = `
		SELECT state.garbage, ifnull(newest.garbage, 0), state.uptime, ifnull(newest.uptime, 0)
		FROM state LEFT JOIN (SELECT garbage, uptime FROM log ORDER BY revision DESC LIMIT 1) AS newest ON TRUE`
	var collected, garbage, uptime int64
	if err := db.row(query).Scan(&collected, &garbage, &uptime, &s.headUptime); err != nil {
		return err
	}
	s.collected.Store(collected)
	s.garbage.Store(max(collected, garbage))
	s.openedAt, s.uptimeAtOpen = time.Now(), time.Duration(max(uptime, s.headUptime))*time.Millisecond
	kept, err := db.history()
	s.head, s.seenFrom = kept.head, kept.head
	return err
}

// Run commits writes and compacts the log until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	if s.sharing != nil {
		s.runShared(ctx)
		return nil
	}
	var housekeeping sync.WaitGroup
	housekeeping.Go(func() { s.compactLoop(ctx) })
	housekeeping.Go(func() { s.readers.trimLoop(ctx) })
	housekeeping.Go(func() { s.writer.trimLoop(ctx) })
	if s.files != nil {
		housekeeping.Go(func() { s.watchFilesLoop(ctx) })
		housekeeping.Go(func() { s.selfCheckLoop(ctx) })
	}
	var inMemory error
	if s.memory != nil {
		housekeeping.Go(func() { inMemory = s.memory.Run(ctx) })
	}
	s.writeLoop(ctx)
	close(s.stopped)
	housekeeping.Wait()
	err := s.Clock().Save(context.WithoutCancel(ctx))
	if s.reserve != nil && s.reserve.isOutOfSpace(err) {
		err = nil // the reserve is worth more than the uptime since the last commit
	} else if errors.Is(err, ErrFileLost) {
		err = nil // that has been logged
	}
	return errors.Join(err, inMemory)
}

// Close waits for the reads in progress and closes the database. Call it once, after Run has returned.
func (s *Store) Close() error {
	s.digests.clear()
	var err error
	if s.memory != nil {
		err = s.memory.Close()
	}
	if s.sharing != nil {
		return errors.Join(s.readers.close(), s.writer.close(), s.sharing.close())
	}
	if s.readers != s.writer {
		err = errors.Join(err, s.readers.close())
	}
	if s.diskFull.Load() {
		defer s.reserve.refill() // with the blocks of the WAL, before another program takes them
	}
	return errors.Join(err, s.closeWriter())
}
