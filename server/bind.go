package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
)

// bind listens, also at an address that the board does not have yet, as when it boots before its network.
func bind(ctx context.Context, config *Config) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		if listener, err = (&net.ListenConfig{Control: allowAbsentAddress}).Listen(ctx, "tcp", config.Listen); err == nil {
			// It may just as well be a typing mistake.
			config.Logger.Warn("this machine does not have the address to listen on; the server will answer there once it does", "listen", config.Listen)
		}
	}
	if err != nil {
		return nil, err
	}
	address := *listener.Addr().(*net.TCPAddr)
	if given, err := netip.ParseAddrPort(config.Listen); err == nil {
		address.Zone = given.Addr().Zone() // the kernel may leave it out, and a link-local address cannot be dialled without it
	}
	return boundPort{listener.(*net.TCPListener), &address}, nil
}

type boundPort struct {
	*net.TCPListener
	address *net.TCPAddr
}

func (p boundPort) Addr() net.Addr { return p.address }

// Close frees the port even while a child that the program is just starting has a copy of the socket. Only Linux allows that.
func (p boundPort) Close() error {
	if socket, err := p.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
	}
	return p.TCPListener.Close()
}
