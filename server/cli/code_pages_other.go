//go:build !linux

package cli

func unmapCodePages() {}
