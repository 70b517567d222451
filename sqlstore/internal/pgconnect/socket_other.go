//go:build !linux

package pgconnect

import (
	"errors"
	"net"
	"syscall"
)

// withUserTimeout does nothing, as in libpq: only Linux has the option.
func withUserTimeout(int) func(network, address string, socket syscall.RawConn) error { return nil }

func checkPeer(*net.UnixConn, string) error {
	return errors.New("requirepeer is supported only on Linux")
}
