package sqlstore

import (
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

// inodeID leaves the device out, whose number can change from one boot to the next.
func inodeID(path string) string {
	found, _, err := stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint("inode ", found.number)
}
