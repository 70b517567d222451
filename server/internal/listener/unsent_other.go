//go:build !linux

package listener

// LimitUnsent does nothing here.
func (c *Conn) LimitUnsent(int) {}
