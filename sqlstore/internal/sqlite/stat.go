package sqlite

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

type inode struct{ device, number uint64 }

func stat(path string) (_ inode, size int64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return inode{}, 0, err
	}
	system := info.Sys().(*syscall.Stat_t)
	return inode{uint64(system.Dev), system.Ino}, info.Size(), nil //nolint:unconvert // it is narrower on some systems
}

// fileSize is zero if there is no file.
func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// syncPath syncs a file or a directory.
func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// inodeID leaves the device out, whose number can change from one boot to the next.
func inodeID(path string) string {
	found, _, err := stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint("inode ", found.number)
}
