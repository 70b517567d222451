package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// maxBatchBytes is the size from which a batch is sent without waiting for its end.
const maxBatchBytes = 128 << 10

// Conn is the TCP connection under TLS, and can send several writes as one. Without that,
// TLS makes a system call, and wakes the peer, for each record: each 16 KiB of a list, and each event of a watch.
type Conn struct {
	*net.TCPConn
	buffers *sync.Pool

	mu           sync.Mutex
	batch        *[]byte // nil outside Batch
	isBufferOnly bool    // set during BufferOnly

	hasDeadline atomic.Bool
}

type connKey struct{}

// WithConn is an http.Server's ConnContext hook.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, Under(conn))
}

// FromContext returns the connection of a request, given the request's context.
func FromContext(ctx context.Context) *Conn { return ctx.Value(connKey{}).(*Conn) }

// Under returns the Conn under a TLS connection that the listener accepted.
func Under(conn net.Conn) *Conn { return conn.(*tls.Conn).NetConn().(*Conn) }

// Batch buffers all that write writes to the connection, and then sends it.
func (c *Conn) Batch(write func() error) error {
	c.mu.Lock()
	c.batch = c.buffers.Get().(*[]byte)
	c.mu.Unlock()

	err := write()

	c.mu.Lock()
	defer c.mu.Unlock()
	sendErr := c.flush()
	c.buffers.Put(c.batch)
	c.batch = nil
	return cmp.Or(err, sendErr)
}

// BufferOnly is called within Batch. It buffers all that write writes, however much that is, so that write never waits for the peer.
func (c *Conn) BufferOnly(write func() error) error {
	c.mu.Lock()
	c.isBufferOnly = true
	c.mu.Unlock()

	err := write()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.isBufferOnly = false
	if err != nil {
		return err
	}
	return c.flushIfFull()
}

func (c *Conn) flushIfFull() error {
	if c.isBufferOnly || len(*c.batch) <= maxBatchBytes {
		return nil
	}
	return c.flush()
}

func (c *Conn) flush() error {
	_, err := c.TCPConn.Write(*c.batch)
	*c.batch = (*c.batch)[:0]
	if err != nil {
		_ = c.Close() // TLS believes that its records went out, so nothing can follow them
	}
	return err
}

// SetWriteDeadline does nothing when there is none to clear, which a websocket asks for before every frame.
func (c *Conn) SetWriteDeadline(deadline time.Time) error {
	hadDeadline := c.hasDeadline.Swap(!deadline.IsZero())
	if !hadDeadline && deadline.IsZero() {
		return nil
	}
	return c.TCPConn.SetWriteDeadline(deadline)
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(deadline time.Time) error {
	c.hasDeadline.Store(!deadline.IsZero())
	return c.TCPConn.SetDeadline(deadline)
}

func (c *Conn) Write(content []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch == nil {
		return c.TCPConn.Write(content)
	}
	*c.batch = append(*c.batch, content...)
	return len(content), c.flushIfFull()
}
