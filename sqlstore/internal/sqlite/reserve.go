package sqlite

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// maxReserveBytes covers the checkpoint of a WAL that ends in the largest transaction, and many deletes after it.
const maxReserveBytes = 8 << 20

func reserveBytes(diskBytes int64) int64 { return min(maxReserveBytes, diskBytes/8) }

// reserve is a file that holds blocks for the work which must go on when the disk is full.
type reserve struct {
	mu   sync.Mutex
	path string
	// nextLookAt is when hasAmpleSpace asks the file system again. Use it only while holding the writer's connection.
	nextLookAt time.Time
}

// refill grows the reserve into the free space, and leaves one slice free.
// It reports whether the reserve is whole, with that slice to spare.
func (r *reserve) refill() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	free, total, err := diskSpace(r.path)
	if err != nil || total == 0 { // the file system does not say, so only a write can tell
		return true
	}
	held, whole := fileSize(r.path), reserveBytes(total)
	wanted := min(whole, held+free-backend.ReserveSlice)
	if wanted <= held || wanted < whole && wanted < held+backend.ReserveSlice {
		return held >= whole && free >= backend.ReserveSlice
	}
	err = r.grow(held, wanted)
	return wanted == whole && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT)
}

func (r *reserve) grow(from, to int64) error {
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = allocate(file, to); err != nil {
		_ = file.Truncate(from) // it is tried again with the next refill
	}
	return errors.Join(err, file.Close())
}

// releaseSlice gives one slice back to the file system. It reports false if the share has none left.
func (r *reserve) releaseSlice(share backend.ReserveShare) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var kept int64
	if _, total, err := diskSpace(r.path); err == nil && share != backend.WholeReserve {
		kept = max(reserveBytes(total)/8, backend.ReserveSlice)
	}
	if share == backend.BackgroundShare {
		kept += backend.ReserveSlice
	}
	held := fileSize(r.path)
	if held <= kept {
		return false, nil
	}
	if err := os.Truncate(r.path, max(held-backend.ReserveSlice, kept)); err != nil {
		return false, err
	}
	return true, syncPath(r.path) // a journal hands blocks out again only once their release is committed
}

// retryOnSpace runs work, and again with one more slice of the reserve for as long as it runs out of space.
func (r *reserve) retryOnSpace(share backend.ReserveShare, work func() error) error {
	for {
		err := work()
		if !r.isOutOfSpace(err) {
			return err
		}
		if hadOne, failure := r.releaseSlice(share); !hadOne {
			return errors.Join(backend.ErrDiskFull, failure)
		}
	}
}

// isOutOfSpace reports whether an error comes of a full disk. SQLite has a code for that, but also reports it
// as an I/O error or a file that cannot be opened. For those the free space decides.
func (r *reserve) isOutOfSpace(err error) bool {
	failure, ok := errors.AsType[*driver.Error](err)
	if !ok {
		return errors.Is(err, syscall.ENOSPC)
	}
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_FULL:
		return true
	case sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN:
		free, total, err := diskSpace(r.path)
		return err == nil && total > 0 && free < backend.ReserveSlice
	}
	return false
}

// hasAmpleSpace reports whether the disk has room for the checkpoint of any WAL, or does not say.
// If another program fills it between two looks, the reserve covers what has been committed since.
func (r *reserve) hasAmpleSpace() bool {
	const interval = 10 * time.Millisecond
	now := time.Now()
	if now.Before(r.nextLookAt) {
		return true
	}
	if free, total, err := diskSpace(r.path); err == nil && total > 0 && free < 2*maxWALBytes {
		return false
	}
	r.nextLookAt = now.Add(interval)
	return true
}
