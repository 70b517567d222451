//go:build faults

// Package faults tests the binary through power cuts, full and stalled disks, and changing networks. It needs root.
package faults

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
