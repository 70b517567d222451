// Package clients tests the Go client and its commands, client-go, kubectl, Helm and the dashboard.
package clients

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
