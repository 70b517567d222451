//go:build !linux

package server

import "syscall"

func allowAbsentAddress(string, string, syscall.RawConn) error { return syscall.EADDRNOTAVAIL }
