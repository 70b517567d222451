package authn

import (
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/coracle/coracle/resources"
)

const (
	// NodeUserPrefix and a Node's name make the name of that node's user.
	NodeUserPrefix = "system:node:"
	// namedTokenIDPrefix and a Token's name make its credential ID, by which its user gets the Token's own role.
	namedTokenIDPrefix = "Token="
)

// User is who somebody is. It never changes.
type User struct {
	authenticationv1.UserInfo
	isPrivileged bool
	node, token  string
	// These come from the token that was presented, so nobody can have them by impersonation.
	join  *resources.TokenJoin
	agent *resources.TokenAgent
}

// NewUser returns a user with exactly the given groups, as for an access review.
func NewUser(info authenticationv1.UserInfo) *User {
	u := &User{UserInfo: info, isPrivileged: slices.Contains(info.Groups, user.SystemPrivilegedGroup)}
	if name, ok := strings.CutPrefix(info.Username, NodeUserPrefix); ok && slices.Contains(info.Groups, user.NodesGroup) {
		u.node = name
	}
	if ids := info.Extra[user.CredentialIDKey]; len(ids) == 1 && strings.HasPrefix(ids[0], namedTokenIDPrefix) {
		u.token = ids[0][len(namedTokenIDPrefix):]
	}
	return u
}

// authenticatedUser is NewUser with the group system:authenticated added.
func authenticatedUser(info authenticationv1.UserInfo) *User {
	if !slices.Contains(info.Groups, user.AllAuthenticated) {
		info.Groups = append(slices.Clip(info.Groups), user.AllAuthenticated)
	}
	return NewUser(info)
}

func newAdmin() *User {
	return authenticatedUser(authenticationv1.UserInfo{Username: "admin", UID: "admin", Groups: []string{user.SystemPrivilegedGroup}})
}

func extraWithCredentialID(id string) map[string]authenticationv1.ExtraValue {
	return map[string]authenticationv1.ExtraValue{user.CredentialIDKey: {id}}
}

// IsPrivileged reports whether the user is in system:masters, and so may do everything.
func (u *User) IsPrivileged() bool { return u.isPrivileged }

// NodeName returns the name of the user's Node, or "" if the user is no node.
func (u *User) NodeName() string { return u.node }

// TokenName returns the name of the user's Token, or "".
func (u *User) TokenName() string { return u.token }

// Join returns what the user's token lets a board have, or nil if it is no join token.
func (u *User) Join() *resources.TokenJoin { return u.join }

// Agent returns what binds the user's token to its Node, or nil if it is no agent's token.
func (u *User) Agent() *resources.TokenAgent { return u.agent }

// StreamLimits takes the server's limit on streams. It returns how many the user may have open, and the number of all
// open streams at which the user gets no more. So no one credential can lock out the others, nor all others the administrator.
func (u *User) StreamLimits(limit int) (own, total int) {
	const maxForANode = 512
	if u.isPrivileged {
		return limit, limit
	}
	own = max(limit/2, 1)
	if u.node != "" {
		own = min(own, maxForANode)
	}
	return own, limit - limit/16
}
