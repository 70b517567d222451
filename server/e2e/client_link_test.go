package e2e

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// poorLink relays connections to a server, until a test makes it fail.
type poorLink struct {
	address string
	isDown  atomic.Bool
	// Connections from before the latest silence lose whatever is sent.
	silences atomic.Int64
	open     sync.Map
}

func (c *cluster) behindPoorLink() *poorLink { return poorLinkTo(c.t, c.address()) }

func poorLinkTo(t *testing.T, address string) *poorLink {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	l := &poorLink{address: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		l.cut()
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

func (l *poorLink) relay(t *testing.T, near net.Conn, to string) {
	defer near.Close()
	if l.isDown.Load() {
		return
	}
	far, err := new(net.Dialer).DialContext(t.Context(), "tcp", to)
	if err != nil {
		return
	}
	born := l.silences.Load()
	pump := func(dst, src net.Conn) {
		defer dst.Close()
		for buffer := make([]byte, 16<<10); ; {
			n, err := src.Read(buffer)
			if err != nil {
				return
			}
			if l.silences.Load() == born {
				_, _ = dst.Write(buffer[:n]) // the other pump finds a failure
			}
		}
	}
	go pump(far, near)
	pump(near, far)
}

// cut breaks the connections, and refuses more until isDown is cleared.
func (l *poorLink) cut() {
	l.isDown.Store(true)
	for conn := range l.open.Range {
		conn.(net.Conn).Close()
	}
}

func (l *poorLink) kubeconfig(c *cluster) string {
	return strings.Replace(string(c.server.Kubeconfig()), c.address(), l.address, 1)
}
