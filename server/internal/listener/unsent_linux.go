package listener

import "golang.org/x/sys/unix"

// LimitUnsent keeps about so many bytes waiting in the kernel, beside those on their way. On a slow link it would
// otherwise queue megabytes ahead of what is written next. Failing only leaves that as it is.
func (c *Conn) LimitUnsent(bytes int) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) })
	}
}
