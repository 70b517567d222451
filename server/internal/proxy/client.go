package proxy

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"
)

// clientWriter gives each write a deadline of its own, so that a stream may be idle for ever, but a stalled client is dropped.
type clientWriter struct {
	http.ResponseWriter
	control      *http.ResponseController
	stallTimeout time.Duration
}

func (c *clientWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *clientWriter) Write(part []byte) (int, error) {
	if err := c.control.SetWriteDeadline(time.Now().Add(c.stallTimeout)); err != nil {
		return 0, err
	}
	return c.ResponseWriter.Write(part)
}

// FlushError follows each write. It lifts the deadline, which in HTTP/2 would end the stream even while it is idle.
func (c *clientWriter) FlushError() error {
	if err := c.control.Flush(); err != nil {
		return err
	}
	return c.control.SetWriteDeadline(time.Time{})
}

// Hijack is for an upgrade.
func (c *clientWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := c.control.Hijack()
	return upgradedConn{conn, c.stallTimeout}, buffers, err
}

type upgradedConn struct {
	net.Conn
	stallTimeout time.Duration
}

func (c upgradedConn) Write(part []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(part)
}

// clientReader gives each read of an upload a deadline of its own, since that may take longer than a request to the API.
type clientReader struct {
	io.ReadCloser
	client *clientWriter
}

func (c *clientReader) Read(into []byte) (int, error) {
	_ = c.client.control.SetReadDeadline(time.Now().Add(c.client.stallTimeout)) // the read reports a connection that has gone
	// Left in place, the deadline would end the request while it waits for the target.
	defer func() { _ = c.client.control.SetReadDeadline(time.Time{}) }()
	return c.ReadCloser.Read(into)
}
