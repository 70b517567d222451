package limit

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// IdleConnections bounds the connections that carry no request: those in a handshake,
// halfway through their headers, or kept alive. Past the bound, the one idle for longest is closed.
type IdleConnections struct {
	maxIdle int

	mu      sync.Mutex
	order   list.List
	entries map[net.Conn]*list.Element
}

// NewIdleConnections returns a bound of maxIdle connections.
func NewIdleConnections(maxIdle int) *IdleConnections {
	return &IdleConnections{maxIdle: maxIdle, entries: map[net.Conn]*list.Element{}}
}

// Track is an http.Server's ConnState hook.
func (c *IdleConnections) Track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(conn)
	if state != http.StateNew && state != http.StateIdle {
		return
	}
	c.entries[conn] = c.order.PushBack(conn)
	if c.order.Len() > c.maxIdle {
		oldest := c.order.Front().Value.(net.Conn)
		c.forget(oldest)
		Abort(oldest)
	}
}

func (c *IdleConnections) forget(conn net.Conn) {
	if entry := c.entries[conn]; entry != nil {
		c.order.Remove(entry)
		delete(c.entries, conn)
	}
}

// Abort closes a connection at once. Closing TLS in good form can block for seconds on a stalled peer.
func Abort(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}
