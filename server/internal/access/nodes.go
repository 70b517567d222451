package access

import (
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
)

// NodeSubject returns the user name and the groups of the node with a name.
func NodeSubject(name string) (username string, groups []string) {
	return authn.NodeUserPrefix + name, []string{user.NodesGroup}
}

// NodeOf returns the name of the node that a token is for, or "".
func NodeOf(token *resources.Token) string {
	if name, isNode := strings.CutPrefix(token.Spec.User, authn.NodeUserPrefix); isNode {
		return name
	}
	return ""
}
