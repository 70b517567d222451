// Package access tests authentication and authorization: certificates, tokens, roles, revocation and the rights of nodes.
package access

import (
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
