//go:build !linux

package wire

// LimitUnsent does nothing here.
func (c *Cork) LimitUnsent(int) {}
