package server

import (
	"errors"
	"syscall"
)

// allowAbsentAddress sets an option that needs no privilege, and that holds for IPv6 sockets too.
func allowAbsentAddress(_, _ string, socket syscall.RawConn) error {
	var refusal error
	err := socket.Control(func(fd uintptr) { refusal = syscall.SetsockoptInt(int(fd), syscall.SOL_IP, syscall.IP_FREEBIND, 1) })
	return errors.Join(err, refusal)
}
