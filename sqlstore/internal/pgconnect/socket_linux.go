package pgconnect

import (
	"errors"
	"fmt"
	"net"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// withUserTimeout limits how long sent data may go unacknowledged. Zero is the system's default.
func withUserTimeout(milliseconds int) func(network, address string, socket syscall.RawConn) error {
	return func(network, _ string, socket syscall.RawConn) error {
		if network == "unix" || milliseconds == 0 {
			return nil
		}
		var refusal error
		err := socket.Control(func(fd uintptr) {
			refusal = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
		})
		return errors.Join(err, refusal)
	}
}

// checkPeer fails unless the process behind a socket runs as the named user.
func checkPeer(conn *net.UnixConn, name string) error {
	wanted, err := user.Lookup(name)
	if err != nil {
		return fmt.Errorf("requirepeer: %w", err)
	}
	socket, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	var refusal error
	err = socket.Control(func(fd uintptr) { peer, refusal = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, refusal); err != nil {
		return err
	}
	if strconv.FormatUint(uint64(peer.Uid), 10) != wanted.Uid {
		return fmt.Errorf("requirepeer names %q, but the server runs as user %d", name, peer.Uid)
	}
	return nil
}
