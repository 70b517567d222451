// Package fleet tests how boards join, report and advertise services, on one server and on several.
package fleet

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
