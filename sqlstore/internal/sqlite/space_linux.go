package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
	driver "modernc.org/sqlite"
)

// diskSpace returns the bytes that this process may still use on a file's file system, and its size.
func diskSpace(path string) (free, total int64, err error) {
	var fs syscall.Statfs_t
	err = syscall.Statfs(filepath.Dir(path), &fs)
	blocks := fs.Bavail
	blockSize := uint64(fs.Bsize)
	if os.Geteuid() == 0 {
		// Root may use the blocks that are kept from others, but not those that ext4 keeps for itself.
		const maxKeptByExt4 = 4096
		blocks = max(blocks, fs.Bfree-min(fs.Bfree, maxKeptByExt4))
	}
	return int64(blocks * blockSize), int64(fs.Blocks * blockSize), err
}

// allocate takes blocks without writing to them.
func allocate(file *os.File, size int64) error { return fallocate(file, 0, 0, size) }

// allocateAhead takes the blocks that a database file needs to grow to a size, and leaves its length alone.
// It does nothing on a file system that cannot do that, or where closing the file would drop SQLite's lock on it.
func allocateAhead(path string, size int64) error {
	length := fileSize(path)
	if size <= length || !driver.OFDLockingEnabled() {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err = fallocate(file, unix.FALLOC_FL_KEEP_SIZE, length, size-length); errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// punchHole gives back the blocks in a part of a file, which then reads as zeros.
func punchHole(file *os.File, offset, length int64) error {
	return fallocate(file, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

func fallocate(file *os.File, mode uint32, offset, length int64) error {
	for {
		if err := syscall.Fallocate(int(file.Fd()), mode, offset, length); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
