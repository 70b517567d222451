//go:build !linux

package access

import "time"

// timeSuspended is known only on Linux.
func timeSuspended() time.Duration { return 0 }
