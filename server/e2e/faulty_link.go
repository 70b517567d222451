package e2e

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// FaultyLink relays connections to a server, until a test makes it fail.
type FaultyLink struct {
	Address string
	IsDown  atomic.Bool
	// Connections from before the latest silence lose whatever is sent.
	Silences atomic.Int64
	open     sync.Map
}

// BehindFaultyLink starts a link to the server.
func (c *Cluster) BehindFaultyLink() *FaultyLink { return FaultyLinkTo(c.T, c.Address()) }

// FaultyLinkTo starts a link to an address of the test's own.
func FaultyLinkTo(t *testing.T, address string) *FaultyLink {
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	l := &FaultyLink{Address: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		l.Cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.open.Store(near, nil)
			go l.relay(t, near, address)
		}
	}()
	return l
}

func (l *FaultyLink) relay(t *testing.T, near net.Conn, to string) {
	defer near.Close()
	if l.IsDown.Load() {
		return
	}
	far, err := new(net.Dialer).DialContext(t.Context(), "tcp", to)
	if err != nil {
		return
	}
	born := l.Silences.Load()
	forward := func(dst, src net.Conn) {
		defer dst.Close()
		for buffer := make([]byte, 16<<10); ; {
			n, err := src.Read(buffer)
			if err != nil {
				return
			}
			if l.Silences.Load() == born {
				_, _ = dst.Write(buffer[:n]) // the other direction finds a failure
			}
		}
	}
	go forward(far, near)
	forward(near, far)
}

// Cut breaks the connections, and refuses more until IsDown is cleared.
func (l *FaultyLink) Cut() {
	l.IsDown.Store(true)
	for conn := range l.open.Range {
		conn.(net.Conn).Close()
	}
}

// Kubeconfig returns the administrator's kubeconfig, changed to go through the link.
func (l *FaultyLink) Kubeconfig(c *Cluster) string {
	return strings.Replace(string(c.Server.Kubeconfig()), c.Address(), l.Address, 1)
}
