//go:build !linux

package sqlite

func stopAccessTimes(string) {}
