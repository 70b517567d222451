//go:build !linux

package listener

import "syscall"

func allowAbsentAddress(string, string, syscall.RawConn) error { return syscall.EADDRNOTAVAIL }
