//go:build !linux

package sqlite

func fileID(path string) string { return inodeID(path) }

func statWithoutTimes(path string) (_ inode, size int64, err error) { return stat(path) }

func changeTime(string) string { return "" }
