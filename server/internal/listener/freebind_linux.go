package listener

import (
	"errors"
	"syscall"
)

// allowAbsentAddress sets IP_FREEBIND, which needs no privilege, and holds for IPv6 sockets too.
func allowAbsentAddress(_, _ string, socket syscall.RawConn) error {
	var optionErr error
	err := socket.Control(func(fd uintptr) { optionErr = syscall.SetsockoptInt(int(fd), syscall.SOL_IP, syscall.IP_FREEBIND, 1) })
	return errors.Join(err, optionErr)
}
