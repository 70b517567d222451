// Package listener opens the server's TCP port, and wraps its connections so that several writes can be sent as one.
// A Conn's methods are safe for concurrent use, but only one Batch may run on it at a time.
package listener

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"syscall"
)

// Listener is a TCP listener whose connections are Conns.
type Listener struct {
	tcp     *net.TCPListener
	address *net.TCPAddr
	buffers sync.Pool // for the batches of all connections
}

// Listen listens at a HOST:PORT, even if the machine does not have that address yet, as when it boots before its network.
func Listen(ctx context.Context, hostPort string, logger *slog.Logger) (*Listener, error) {
	tcp, err := bind(ctx, hostPort, logger)
	if err != nil {
		return nil, err
	}
	address := *tcp.Addr().(*net.TCPAddr)
	if given, err := netip.ParseAddrPort(hostPort); err == nil {
		address.Zone = given.Addr().Zone() // the kernel may leave it out, and a link-local address cannot be dialled without it
	}
	return &Listener{tcp: tcp.(*net.TCPListener), address: &address, buffers: sync.Pool{New: func() any { return new([]byte) }}}, nil
}

func bind(ctx context.Context, hostPort string, logger *slog.Logger) (net.Listener, error) {
	tcp, err := new(net.ListenConfig).Listen(ctx, "tcp", hostPort)
	if !errors.Is(err, syscall.EADDRNOTAVAIL) {
		return tcp, err
	}
	if tcp, err = (&net.ListenConfig{Control: allowAbsentAddress}).Listen(ctx, "tcp", hostPort); err != nil {
		return nil, err
	}
	// It may just as well be a typing mistake.
	logger.Warn("this machine does not have the address to listen on; the server will answer there once it does", "listen", hostPort)
	return tcp, nil
}

// Accept returns a *Conn.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.tcp.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &Conn{TCPConn: conn, buffers: &l.buffers}, nil
}

// Addr returns a *net.TCPAddr.
func (l *Listener) Addr() net.Addr { return l.address }

// Port returns the port that is listened on.
func (l *Listener) Port() int { return l.address.Port }

// LocalURL returns where a client on this machine reaches the listener with HTTPS.
func (l *Listener) LocalURL() string {
	address := *l.address
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return (&url.URL{Scheme: "https", Host: address.String()}).String()
}

// Close frees the port. On Linux it does so even while a child that the program is just starting has a copy of the socket.
func (l *Listener) Close() error {
	if socket, err := l.tcp.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
	}
	return l.tcp.Close()
}
