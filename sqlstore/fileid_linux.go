package sqlstore

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// fileID tells a file from its copies, and is empty if there is no file. No program can set a birth time,
// and unlike an inode number it is not used again, and outlasts a remount on FAT.
func fileID(path string) string {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 || stat.Btime.Sec == 0 {
		return inodeOf(path)
	}
	return fmt.Sprintf("born %d.%09d", stat.Btime.Sec, stat.Btime.Nsec)
}
