package sqlstore

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"syscall"
)

const (
	// maxReserveBytes covers the checkpoint of a WAL that ends in the largest transaction, and many deletes after it.
	maxReserveBytes = 8 << 20
	// reserveSlice is given up at a time, since whoever filled the disk may take what is left over.
	reserveSlice = 256 << 10
)

// reserve is a file that holds blocks for the work which must go on when the disk is full.
type reserve struct {
	mu   sync.Mutex
	path string
}

// refill reports whether the reserve is whole, with some room to spare beside it. It writes only if it can succeed.
func (r *reserve) refill() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var held int64
	if info, err := os.Stat(r.path); err == nil {
		held = info.Size()
	}
	free, total, err := spaceAround(r.path)
	wanted := min(maxReserveBytes, total/8)
	switch {
	case err != nil || total == 0: // the file system does not say, so only a write can tell
		return true
	case free < max(wanted-held, 0)+reserveSlice:
		return false
	case held >= wanted:
		return true
	}
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		if err = allocate(file, wanted); err != nil {
			_ = file.Truncate(held) // it is tried again with the next refill
		}
		err = errors.Join(err, file.Close())
	}
	return !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT)
}

// giveUpSlice reports false if there is none left.
func (r *reserve) giveUpSlice() (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	info, err := os.Stat(r.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := os.Truncate(r.path, max(info.Size()-reserveSlice, 0)); err != nil {
		return false, err
	}
	return true, syncPath(r.path) // a journal hands blocks out again only once their release is committed
}
