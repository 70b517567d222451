// Package authz names what a request does.
package authz

import "github.com/coracle/coracle/server/internal/access"

// Attributes say what a request does.
type Attributes = access.Attributes

// The paths that a join token and an agent's token open.
const (
	JoinPath  = access.JoinPath
	AgentPath = access.AgentPath
)

// Everything is what only an administrator of the whole cluster may do.
func Everything() Attributes { return access.Everything() }
