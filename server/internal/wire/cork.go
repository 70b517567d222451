package wire

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Listener returns a listener whose connections can be corked.
func Listener(inner net.Listener) net.Listener {
	return &corkListener{Listener: inner, buffers: sync.Pool{New: func() any { return new([]byte) }}}
}

type corkListener struct {
	net.Listener
	buffers sync.Pool
}

func (l *corkListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &Cork{TCPConn: conn.(*net.TCPConn), buffers: &l.buffers}, nil
}

// Cork is a connection under TLS that can gather writes. TLS makes a system call,
// and wakes the peer, for each record: each 16 KiB of a list, and each event of a watch.
type Cork struct {
	*net.TCPConn
	buffers *sync.Pool

	mu       sync.Mutex
	gathered *[]byte // nil unless corked
	isWhole  bool

	hasDeadline atomic.Bool
}

type corkKey struct{}

// WithCork is an http.Server's ConnContext hook.
func WithCork(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, corkKey{}, CorkOf(conn))
}

// CorkOf returns what lies under a TLS connection from a Listener.
func CorkOf(conn net.Conn) *Cork { return conn.(*tls.Conn).NetConn().(*Cork) }

// Gather sends all that write writes to the connection at once.
func (c *Cork) Gather(write func() error) error {
	c.mu.Lock()
	c.gathered = c.buffers.Get().(*[]byte)
	c.mu.Unlock()

	err := write()

	c.mu.Lock()
	defer c.mu.Unlock()
	if failed := c.sendGathered(); err == nil {
		err = failed
	}
	c.buffers.Put(c.gathered)
	c.gathered = nil
	return err
}

// Whole is called within Gather, and keeps write from waiting for the peer however much it writes.
func (c *Cork) Whole(write func() error) error {
	c.mu.Lock()
	c.isWhole = true
	c.mu.Unlock()

	err := write()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isWhole = false; err != nil {
		return err
	}
	return c.sendIfFull()
}

func (c *Cork) sendIfFull() error {
	if c.isWhole || len(*c.gathered) <= 2*largeReplyBytes {
		return nil
	}
	return c.sendGathered()
}

func (c *Cork) sendGathered() error {
	_, err := c.TCPConn.Write(*c.gathered)
	if *c.gathered = (*c.gathered)[:0]; err != nil {
		_ = c.Close() // TLS believes that its records went out, so nothing can follow them
	}
	return err
}

// SetWriteDeadline does nothing when there is none to clear, which a websocket asks for before every frame.
func (c *Cork) SetWriteDeadline(deadline time.Time) error {
	if !c.hasDeadline.Swap(!deadline.IsZero()) && deadline.IsZero() {
		return nil
	}
	return c.TCPConn.SetWriteDeadline(deadline)
}

// SetDeadline sets both deadlines.
func (c *Cork) SetDeadline(deadline time.Time) error {
	c.hasDeadline.Store(!deadline.IsZero())
	return c.TCPConn.SetDeadline(deadline)
}

func (c *Cork) Write(content []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered == nil {
		return c.TCPConn.Write(content)
	}
	*c.gathered = append(*c.gathered, content...)
	return len(content), c.sendIfFull()
}
