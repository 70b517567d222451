// Package consistency tests linearizability and the guarantees of watches, on one server and on several.
package consistency

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
