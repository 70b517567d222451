//go:build !linux

package sqlstore

func fileID(path string) string { return inodeOf(path) }
