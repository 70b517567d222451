package manifest

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// diskID is set for the file systems that derive their ID from their UUID. Others take it from a device number,
// which depends on the order in which disks were found.
func diskID(dir string) string {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return ""
	}
	if kind := uint32(stat.Type); kind != unix.EXT4_SUPER_MAGIC && kind != unix.BTRFS_SUPER_MAGIC {
		return ""
	}
	return fmt.Sprintf("%08x%08x", uint32(stat.Fsid.Val[0]), uint32(stat.Fsid.Val[1]))
}
