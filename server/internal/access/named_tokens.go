package access

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
)

const storedTokens = "tokens.coracle.internal"

// namedToken is what counts of a Token.
type namedToken struct {
	credential
	name string
	uid  types.UID
	hash string // the bytes
	// isSpent is set once the token is marked as expired, or is being deleted.
	isSpent bool
	role    *binding // may be nil
	// namespace is the one that the role was given in, and no later one of its name.
	namespace instance
}

func (c *Control) readToken(token *resources.Token) *namedToken {
	spec := &token.Spec
	hash, _ := hex.DecodeString(spec.SHA256) // it is valid
	t := &namedToken{name: token.Name, uid: token.UID, hash: string(hash), isSpent: token.Status.Expired || token.DeletionTimestamp != nil}
	t.credential = credential{
		user: authenticatedUser(authenticationv1.UserInfo{
			Username: spec.User, Groups: spec.Groups, Extra: map[string]authenticationv1.ExtraValue{credentialID: {namedTokenID + token.Name}},
		}),
		deadline: c.deadlineOf(token),
		stands: func(ctx context.Context) (bool, error) {
			now, err := c.tokens.get(ctx, "", t.name)
			if now == nil || now.uid != t.uid || now.isSpent || err != nil {
				return false, err
			}
			return true, c.checkDateOf(now)
		},
	}
	t.namespace = instance(token.Status.NamespaceUID)
	c.readFleetToken(t, spec)
	if t.role = roleOfToken(token); t.isMortal() {
		c.mortalsChanged.send()
	}
	return t
}

func roleOfToken(token *resources.Token) *binding {
	role := token.Spec.Role
	if role == nil {
		return nil
	}
	return &binding{kind: "Token", name: token.Name, namespace: role.Namespace, role: rbacv1.RoleRef{Kind: role.Kind, Name: role.Name}}
}

func (t *namedToken) isMortal() bool { return t.deadline.uptime != 0 && !t.isSpent }

func (t *namedToken) lookups() []lookup {
	if t.isMortal() {
		return []lookup{{kind: "hash", name: t.hash}, {kind: "mortal"}}
	}
	return []lookup{{kind: "hash", name: t.hash}}
}

func (c *Control) byName(ctx context.Context, hash [sha256.Size]byte) (*credential, error) {
	found, err := c.tokens.find(ctx, lookup{kind: "hash", name: string(hash[:])})
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, ErrUnknown
	}
	return &(*found[0]).credential, nil
}

// ownRole returns the role that a user has in a namespace by their token, or nil.
func (c *Control) ownRole(ctx context.Context, user *User, namespace string) (*binding, error) {
	t, err := c.tokens.get(ctx, "", user.token)
	switch {
	case t == nil || t.role == nil || t.isSpent || t.user.Username != user.Username:
		return nil, err
	case t.role.namespace == "":
		return t.role, nil
	case t.role.namespace != namespace:
		return nil, nil
	}
	if now, err := c.namespaces.get(ctx, "", namespace); now == "" || now != t.namespace {
		return nil, err
	}
	return t.role, nil
}
