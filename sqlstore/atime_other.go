//go:build !linux

package sqlstore

func stopAccessTimes(string) {}
