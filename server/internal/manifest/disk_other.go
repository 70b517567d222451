//go:build !linux

package manifest

func diskID(string) string { return "" }
