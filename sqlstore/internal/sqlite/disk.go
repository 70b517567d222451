package sqlite

import (
	"context"
	"fmt"
	"os"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// truncateWAL waits for the readers that still use the WAL, copies it into the database and truncates it.
func truncateWAL(db backend.Conn) error { return db.Exec(`PRAGMA wal_checkpoint(TRUNCATE)`) }

// restartWAL is truncateWAL, but the WAL keeps its blocks for the commits to come.
func restartWAL(db backend.Conn) error { return db.Exec(`PRAGMA wal_checkpoint(RESTART)`) }

func setWALLimit(db backend.Conn, bytes int) error {
	return db.Exec(fmt.Sprintf(`PRAGMA journal_size_limit = %d`, bytes))
}

// checkpoint is restartWAL, on the reserve if the disk is full.
func (f *File) checkpoint(ctx context.Context) error {
	return f.reserve.retryOnSpace(backend.WholeReserve, func() error { return f.writer.Use(ctx, restartWAL) })
}

// BeforeBatch implements backend.Disk.
func (f *File) BeforeBatch(ctx context.Context) error {
	if err := f.Recheck(ctx); err != nil {
		return err
	}
	return f.finishPendingSkip(ctx)
}

// AfterBatch implements backend.Disk. It looks at the size of the WAL whenever about a checkpoint's worth has been written.
func (f *File) AfterBatch(ctx context.Context, batchBytes int) {
	const commitOverhead = 8 * pageSize
	f.bytesSinceWALCheck += batchBytes + commitOverhead
	if f.bytesSinceWALCheck <= checkpointBytes {
		return
	}
	f.bytesSinceWALCheck = 0
	if err := f.boundWAL(ctx); err != nil && ctx.Err() == nil {
		f.options.Logger.Error("checkpoint failed", "error", err)
	}
}

// boundWAL truncates a WAL that has outgrown its usual size. SQLite starts the WAL over only at
// a moment when no reader uses it, and under overlapping reads no such moment comes by itself.
func (f *File) boundWAL(ctx context.Context) error {
	if f.IsFull() || f.longReads.Load() > 0 {
		return nil
	}
	info, err := os.Stat(f.path + "-wal")
	if err != nil || info.Size() <= maxWALBytes {
		return err
	}
	return f.writer.Use(ctx, truncateWAL)
}

// BeginLongRead implements backend.Disk. The WAL may grow meanwhile.
func (f *File) BeginLongRead() (end func()) {
	f.longReads.Add(1)
	return func() { f.longReads.Add(-1) }
}

// Shrink implements backend.Disk. On a full disk it frees even a few pages.
func (f *File) Shrink(ctx context.Context) error {
	free, worthwhile, err := f.countFreePages(ctx)
	if err != nil {
		return err
	}
	step := int64(vacuumStepPages)
	checkpoint := truncateWAL
	if f.IsFull() { // a step passes through the WAL, whose blocks another program would take
		step = backend.ReserveSlice / pageSize / 2
		worthwhile = step
		checkpoint = restartWAL
	}
	if free < worthwhile {
		return nil
	}
	if err := f.vacuum(ctx, f, free, step); err != nil {
		return err
	}
	return f.writer.Use(ctx, checkpoint) // the file itself shrinks only then
}

// Sizes implements backend.Disk. The kernel knows the size of a file that is open without reading the disk.
func (f *File) Sizes() (fileBytes, walBytes int64) {
	return fileSize(f.path), fileSize(f.path + "-wal")
}

// Fault implements backend.Disk.
func (f *File) Fault() error { return f.watcher.check() }
