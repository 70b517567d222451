// Package backend declares what the store needs of SQLite and of PostgreSQL, so that its queries are written once.
//
// There are two seams. A Conn runs queries, and may pipeline them. A Coordinator keeps the servers that share a database
// in step. A Database bundles those with its Disk. Packages sqlite and postgres implement them.
//
// A Conn is used by one goroutine at a time, which borrows it from a Pool. All else here is safe for concurrent use.
package backend

import (
	"context"

	"github.com/coracle/coracle/sqlstore/internal/record"
)

// Database is an open, migrated database.
type Database interface {
	// Name is for logs. It holds no password.
	Name() string
	Traits() Traits
	Readers() *Pool
	// Writer has one connection.
	Writer() *Pool
	Coordinator() Coordinator
	Disk() Disk
	// CheckRecord refuses a record that the database could not store, and that would otherwise fail its whole batch.
	CheckRecord(r *record.Record) error

	// Run does the database's own background work until ctx ends.
	Run(ctx context.Context)
	// Shutdown saves the uptime. Call it after Run and the store's writer have returned.
	Shutdown(ctx context.Context) error
	// Close waits for the connections that are in use.
	Close() error
}

// Traits are the differences between databases that decide how the store uses them. A database in memory has neither.
type Traits struct {
	// IsRemote says that each query costs a round trip, and that other servers may write too.
	IsRemote bool
	// IsFile says that the database is a local file, whose bytes can change with only the store's own checks to notice.
	IsFile bool
}

// Disk manages the space that a database takes.
type Disk interface {
	// Transact runs a write transaction. If the disk is full, it runs work again on space from the reserve,
	// and fails with ErrNoRoom once the share of the reserve is used up.
	Transact(ctx context.Context, share ReserveShare, work func(Conn) error) error
	// BeforeBatch and AfterBatch are called by the store's writer around each batch of writes.
	BeforeBatch(ctx context.Context) error
	AfterBatch(ctx context.Context, batchBytes int)
	// BeginLongRead announces reads that the writer must not wait for, until end is called.
	BeginLongRead() (end func())

	// IsFull reports whether ordinary writes must be refused. It stays true until Recheck or BeforeBatch finds room.
	IsFull() bool
	Recheck(ctx context.Context) error
	// Shrink returns free pages to the file system, if there are enough of them to be worth it.
	Shrink(ctx context.Context) error
	// RefillReserve moves the space that is free, or that the WAL does not need, into the reserve.
	RefillReserve(ctx context.Context) error

	// Sizes and Fault never wait for the disk. Fault wraps ErrFileLost once a file has been deleted or replaced.
	Sizes() (fileBytes, walBytes int64)
	Fault() error
}

// PageSize is that of a SQLite database. It is small because a commit rewrites a whole page of every table that it touches.
const PageSize = 1024

// ReserveSlice is how much of the reserve is released at a time, since whoever filled the disk may take what is left over.
const ReserveSlice = 256 << 10

// ReserveShare is how much of the reserve a transaction may use.
type ReserveShare int

const (
	// WholeReserve is for deletes and compaction.
	WholeReserve ReserveShare = iota
	// UpdateShare leaves an eighth of the reserve, and at least one slice, to deletes and compaction.
	UpdateShare
	// BackgroundShare leaves one slice more, so that the many steps of one delete cannot keep another from starting.
	BackgroundShare
)

// NoDisk is the Disk of a database that has no local file. It is never full, and has nothing to maintain.
type NoDisk struct {
	// Pool is the writer's.
	Pool *Pool
}

// Transact implements Disk.
func (d NoDisk) Transact(ctx context.Context, _ ReserveShare, work func(Conn) error) error {
	return d.Pool.Transact(ctx, work)
}

// BeforeBatch implements Disk.
func (NoDisk) BeforeBatch(context.Context) error { return nil }

// AfterBatch implements Disk.
func (NoDisk) AfterBatch(context.Context, int) {}

// BeginLongRead implements Disk.
func (NoDisk) BeginLongRead() (end func()) { return func() {} }

// IsFull implements Disk.
func (NoDisk) IsFull() bool { return false }

// Recheck implements Disk.
func (NoDisk) Recheck(context.Context) error { return nil }

// Shrink implements Disk.
func (NoDisk) Shrink(context.Context) error { return nil }

// RefillReserve implements Disk.
func (NoDisk) RefillReserve(context.Context) error { return nil }

// Sizes implements Disk.
func (NoDisk) Sizes() (fileBytes, walBytes int64) { return 0, 0 }

// Fault implements Disk.
func (NoDisk) Fault() error { return nil }
