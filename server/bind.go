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
	if !errors.Is(err, syscall.EADDRNOTAVAIL) {
		return listener, err
	}
	if listener, err = (&net.ListenConfig{Control: allowAbsentAddress}).Listen(ctx, "tcp", config.Listen); err == nil {
		// It may just as well be a typing mistake.
		config.Logger.Warn("this machine does not have the address to listen on; the server will answer there once it does", "listen", config.Listen)
	}
	return listener, err
}
