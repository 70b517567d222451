package manifest

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// diskID comes from the UUID on ext4 and Btrfs. Other file systems may have another at each mount, so a difference proves nothing.
func diskID(dir string) string {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%08x%08x", uint32(stat.Fsid.Val[0]), uint32(stat.Fsid.Val[1]))
}
