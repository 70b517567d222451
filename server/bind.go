package server

import (
	"context"
	"errors"
	"net"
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
	return boundPort{listener.(*net.TCPListener)}, nil
}

type boundPort struct{ *net.TCPListener }

// Close frees the port even while a child that the program is just starting has a copy of the socket. Only Linux allows that.
func (p boundPort) Close() error {
	if socket, err := p.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
	}
	return p.TCPListener.Close()
}
