// Package binary tests the program as a process: settings, signals, systemd, probes, the agent, packages and other architectures.
package binary

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
