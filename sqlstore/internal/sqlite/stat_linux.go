package sqlite

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// fileID tells a file from its copies, and is empty if there is no file. No program can set a birth time,
// and unlike an inode number it is not used again, and outlasts a remount on FAT.
func fileID(path string) string {
	var found unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &found)
	if err != nil || found.Mask&unix.STATX_BTIME == 0 || found.Btime.Sec == 0 {
		return inodeID(path)
	}
	return fmt.Sprintf("born %d.%09d", found.Btime.Sec, found.Btime.Nsec)
}

// statWithoutTimes does not ask for the modification time. Once somebody has read that, Linux records the next one exactly,
// which makes the next sync a third slower.
func statWithoutTimes(path string) (_ inode, size int64, err error) {
	var found unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_SIZE, &found) != nil { // an old kernel lacks it
		return stat(path)
	}
	return inode{unix.Mkdev(found.Dev_major, found.Dev_minor), found.Ino}, int64(found.Size), nil
}

// changeTime is empty if there is no file. Unlike the modification time, a copy cannot put it back.
func changeTime(path string) string {
	var found unix.Stat_t
	if unix.Stat(path, &found) != nil {
		return ""
	}
	return fmt.Sprintf(", changed %d.%09d", found.Ctim.Sec, found.Ctim.Nsec)
}
