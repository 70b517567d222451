package sqlite

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// stopAccessTimes keeps reads of the database from writing to its inodes, which waits for a stalled disk.
// A new WAL takes the attribute from the directory. A file system that lacks it is left as it is.
func stopAccessTimes(database string) {
	const noAccessTime = 0x80 // FS_NOATIME_FL, as in chattr +A
	for _, path := range []string{filepath.Dir(database), database, database + "-wal"} {
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		if flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS); err == nil && flags&noAccessTime == 0 {
			_ = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags|noAccessTime))
		}
		_ = file.Close()
	}
}
