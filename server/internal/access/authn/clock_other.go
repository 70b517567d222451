//go:build !linux

package authn

import "time"

// timeSuspended is known only on Linux.
func timeSuspended() time.Duration { return 0 }
