package sqlstore

import (
	"os"
	"path/filepath"
	"syscall"
)

// spaceAround returns the bytes that this process may still use on a file's file system, and its size.
func spaceAround(path string) (free, total int64, err error) {
	var fs syscall.Statfs_t
	err = syscall.Statfs(filepath.Dir(path), &fs)
	blocks, blockSize := fs.Bavail, uint64(fs.Bsize)
	if os.Geteuid() == 0 {
		// Root may use the blocks that are kept from others, but not those that ext4 keeps for itself.
		const mostKeptByExt4 = 4096
		blocks = max(blocks, fs.Bfree-min(fs.Bfree, mostKeptByExt4))
	}
	return int64(blocks * blockSize), int64(fs.Blocks * blockSize), err
}

// allocate takes blocks without writing to them.
func allocate(file *os.File, size int64) error { return syscall.Fallocate(int(file.Fd()), 0, 0, size) }
