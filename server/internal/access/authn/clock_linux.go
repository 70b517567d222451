package authn

import (
	"time"

	"golang.org/x/sys/unix"
)

// timeSuspended returns for how long the machine has been suspended since it booted.
func timeSuspended() time.Duration {
	var awake, all unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &awake) != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &all) != nil {
		return 0
	}
	return time.Duration(all.Nano() - awake.Nano())
}
