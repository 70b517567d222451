package sqlstore

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// maxReserveBytes covers the checkpoint of a WAL that ends in the largest transaction, and many deletes after it.
	maxReserveBytes = 8 << 20
	// reserveSlice is given up at a time, since whoever filled the disk may take what is left over.
	reserveSlice = 256 << 10
)

// reserveShare is how much of the reserve some work may use.
type reserveShare int

const (
	wholeReserve reserveShare = iota
	// shareOfUpdates leaves an eighth of it, and at least one slice, to deletes and compaction.
	shareOfUpdates
	// shareOfBackground leaves one slice more, so that the many steps of one delete cannot keep another from starting.
	shareOfBackground
)

func reserveBytes(diskBytes int64) int64 { return min(maxReserveBytes, diskBytes/8) }

// reserve is a file that holds blocks for the work which must go on when the disk is full.
type reserve struct {
	mu   sync.Mutex
	path string
	// roomyUntil is when isDiskRoomy looks at the disk again. It belongs to whoever has the writer's connection.
	roomyUntil time.Time
}

// refill takes back as much as the disk has free, but for one slice. It reports whether the reserve is whole, with that slice to spare.
func (r *reserve) refill() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	free, total, err := spaceAround(r.path)
	if err != nil || total == 0 { // the file system does not say, so only a write can tell
		return true
	}
	held, whole := fileSize(r.path), reserveBytes(total)
	wanted := min(whole, held+free-reserveSlice)
	if wanted <= held || wanted < whole && wanted < held+reserveSlice {
		return held >= whole && free >= reserveSlice
	}
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		if err = allocate(file, wanted); err != nil {
			_ = file.Truncate(held) // it is tried again with the next refill
		}
		err = errors.Join(err, file.Close())
	}
	return wanted == whole && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT)
}

// giveUpSlice reports false if the share has none left.
func (r *reserve) giveUpSlice(share reserveShare) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var kept int64
	if _, total, err := spaceAround(r.path); err == nil && share != wholeReserve {
		kept = max(reserveBytes(total)/8, reserveSlice)
	}
	if share == shareOfBackground {
		kept += reserveSlice
	}
	held := fileSize(r.path)
	if held <= kept {
		return false, nil
	}
	if err := os.Truncate(r.path, max(held-reserveSlice, kept)); err != nil {
		return false, err
	}
	return true, syncPath(r.path) // a journal hands blocks out again only once their release is committed
}

// drawOn runs work, and again with one more slice of the reserve for as long as it runs out of space.
func (r *reserve) drawOn(work func() error) error { return r.drawOnShare(wholeReserve, work) }

func (r *reserve) drawOnShare(share reserveShare, work func() error) error {
	for {
		err := work()
		if !r.isOutOfSpace(err) {
			return err
		}
		if hadOne, failure := r.giveUpSlice(share); !hadOne {
			return errors.Join(diskIsFull(), failure)
		}
	}
}

// isOutOfSpace knows SQLite's own code for that, and takes the others that a full disk causes from the disk itself.
func (r *reserve) isOutOfSpace(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return errors.Is(err, syscall.ENOSPC)
	}
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_FULL:
		return true
	case sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN:
		free, total, err := spaceAround(r.path)
		return err == nil && total > 0 && free < reserveSlice
	}
	return false
}

// isDiskRoomy reports whether the disk has room for the checkpoint of any WAL, or does not say.
// If another program fills it between two looks, the reserve covers what has been committed since.
func (r *reserve) isDiskRoomy() bool {
	const interval = 10 * time.Millisecond
	now := time.Now()
	if now.Before(r.roomyUntil) {
		return true
	}
	if free, total, err := spaceAround(r.path); err == nil && total > 0 && free < 2*maxWALBytes {
		return false
	}
	r.roomyUntil = now.Add(interval)
	return true
}
